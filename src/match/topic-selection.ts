import { matchesTopic } from './topic.ts';

/** Which of its receiver's messages a route takes, by MQTT filters. */
export interface TopicSelection {
  /** Undefined: every topic. */
  only: string[] | undefined;
  except: string[];
}

/** Why the route passes over this subject, or undefined if it takes it. */
export function whyNotSelected(selection: TopicSelection | undefined, subject: string): string | undefined {
  if (!selection || selects(selection, subject)) return undefined;
  const excepted = selection.except.find((filter) => matchesTopic(filter, subject));
  if (excepted !== undefined) return `it leaves out ${excepted}`;
  return selection.only?.length ? `it takes only ${selection.only.join(', ')}` : 'it takes no topics';
}

export function selects({ only, except }: TopicSelection, subject: string): boolean {
  for (const filter of except) if (matchesTopic(filter, subject)) return false;
  if (!only) return true;
  for (const filter of only) if (matchesTopic(filter, subject)) return true;
  return false;
}
