import type { Message } from '../core/message.ts';
import { SUBJECT_SLOTS, SubjectMap } from '../core/subject-map.ts';
import type { Route } from './route.ts';

/** Finds the routes whose topics select a message. The answer is remembered for a subject that comes often. */
export function compileSelection(routes: readonly Route[]): (message: Message) => readonly Route[] {
  if (routes.every(({ config }) => !config.topics)) return () => routes;
  const remembered = new SubjectMap<readonly Route[]>();
  // Subjects that share a list also share its place in the processor's cache.
  const alone = new Map(routes.map((route) => [route, [route]]));

  function select({ subject, subjectSlot }: Message): readonly Route[] {
    const selected = routes.filter((route) => route.selects(subject));
    if (subjectSlot === 0) return selected;
    if (remembered.size >= SUBJECT_SLOTS) remembered.clear();
    remembered.set(subject, (selected.length === 1 && alone.get(selected[0] as Route)) || selected);
    return selected;
  }

  return (message) => remembered.find(message.subject, message.subjectSlot) ?? select(message);
}
