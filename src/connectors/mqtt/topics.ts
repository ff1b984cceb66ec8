import { topicFilterProblem, topicNameProblem } from '../../match/topic.ts';

const SHARE_PREFIX = /^\$share\/[^/+#]+\/(?=.)/;
/** MQTT 5 section 1.5.4 lets a broker close the connection over these, and Mosquitto does. */
const DISALLOWED = /[\p{Cc}\p{Noncharacter_Code_Point}]/u;

function characterProblem(text: string): string | undefined {
  return DISALLOWED.test(text) ? 'it contains a control character' : undefined;
}

export function publishProblem(topic: string): string | undefined {
  const problem = topicNameProblem(topic) ?? characterProblem(topic);
  return problem && `not an MQTT topic: ${problem}`;
}

export function subscribeProblem(filter: string): string | undefined {
  const badShare = filter.startsWith('$share/') && !isShared(filter);
  const problem = badShare ? 'expected $share/GROUP/FILTER' : (topicFilterProblem(filter) ?? characterProblem(filter));
  return problem && `not an MQTT filter: ${problem}`;
}

export function isShared(filter: string): boolean {
  return SHARE_PREFIX.test(filter);
}

/** The part of a subscription's filter that topics are matched against. */
export function withoutShare(filter: string): string {
  return filter.replace(SHARE_PREFIX, '');
}
