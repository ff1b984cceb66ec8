import { topicFilterProblem } from '../../match/topic.ts';

export const MAX_FILTERS = 1000;
const MAX_FILTER_BYTES = 1024;

/** Why this cannot be a filter of a login, or undefined if it can. */
export function grantProblem(filter: string): string | undefined {
  if (Buffer.byteLength(filter) > MAX_FILTER_BYTES) return `it is longer than ${MAX_FILTER_BYTES} bytes`;
  if (filter.startsWith('$share/')) return 'leave out $share/GROUP/, since the rules judge the topic alone';
  return topicFilterProblem(filter);
}

/** People write `a/b, c/#` for two filters. A topic may hold a comma too, so `geo/51.5,0.1/#` stays one. */
export function splitFilters(text: string): string[] {
  const parts = text.split(/,\s+/).flatMap((part) => (topicFilterProblem(part) ? part.split(',') : part));
  return parts.length === 1 ? parts : parts.map((part) => part.trim()).filter(Boolean);
}

const skipsReserved = (wild: string, other: string): boolean => other.startsWith('$') && /^[+#]/.test(wild);

/** Whether every topic that `wanted` matches is also matched by `granted`. */
export function covers(granted: string, wanted: string): boolean {
  if (skipsReserved(granted, wanted)) return false;
  // `#` alone is `+/#`: no topic has fewer than one level.
  const levels = wanted === '#' ? ['+', '#'] : wanted.split('/');
  const grants = granted.split('/');
  for (const [index, grant] of grants.entries()) {
    if (grant === '#') return true;
    const level = levels[index];
    if (level === undefined || level === '#' || (grant !== '+' && grant !== level)) return false;
  }
  return levels.length === grants.length;
}

/** Whether some topic is matched by both filters. */
export function overlaps(first: string, second: string): boolean {
  if (skipsReserved(first, second) || skipsReserved(second, first)) return false;
  const [these, those] = [first.split('/'), second.split('/')];
  for (let index = 0; index < Math.max(these.length, those.length); index++) {
    const [one, other] = [these[index], those[index]];
    if (one === '#' || other === '#') return true;
    if (one === undefined || other === undefined || (one !== other && one !== '+' && other !== '+')) return false;
  }
  return true;
}
