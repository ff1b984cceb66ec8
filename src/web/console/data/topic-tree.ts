import { matchesTopic, topicFilterProblem } from '../../../match/topic.ts';

export interface Branch {
  /** The subject up to and including this level. */
  path: string;
  name: string;
  depth: number;
  parent: Branch | undefined;
  children?: Map<string, Branch>;
  sorted?: Branch[];
  /** The number of topics at or below it. */
  topics: number;
}

/** Deeper levels are shown as one name. */
const MAX_DEPTH = 10;

const order = new Intl.Collator(undefined, { numeric: true });

/** The gateway's own topics, such as $alerts, come after the sensors' that they repeat. */
const isOwn = ({ path }: Branch): number => Number(path.startsWith('$'));
const byName = (a: Branch, b: Branch): number => isOwn(a) - isOwn(b) || order.compare(a.name, b.name);

export function buildTree(subjects: Iterable<string>): Branch {
  const root: Branch = { path: '', name: '', depth: -1, parent: undefined, topics: 0 };
  for (const subject of subjects) {
    const levels = subject.split('/');
    if (levels.length > MAX_DEPTH) levels.push(levels.splice(MAX_DEPTH - 1).join('/'));
    let parent = root;
    for (const [depth, name] of levels.entries()) {
      parent.children ??= new Map();
      let branch = parent.children.get(name);
      if (!branch) {
        branch = { path: depth === 0 ? name : `${parent.path}/${name}`, name, depth, parent, topics: 0 };
        parent.children.set(name, branch);
      }
      branch.topics++;
      parent = branch;
    }
  }
  joinLoneLevels(root);
  return root;
}

/** Levels that offer no choice share a row, so that application/ID/device/ID/event/up takes two and not six. */
function joinLoneLevels(parent: Branch): void {
  for (const branch of parent.children?.values() ?? []) {
    branch.parent = parent;
    branch.depth = parent.depth + 1;
    while (branch.children?.size === 1) {
      const [only] = branch.children.values();
      if (!only?.children || only.topics < branch.topics || isTopic(only)) break;
      [branch.path, branch.name, branch.children] = [only.path, `${branch.name}/${only.name}`, only.children];
    }
    joinLoneLevels(branch);
  }
}

function isTopic({ topics, children = new Map() }: Branch): boolean {
  return topics > [...children.values()].reduce((sum, child) => sum + child.topics, 0);
}

/** The rows on show, top to bottom. Only open branches are ever sorted. */
export function visibleRows(root: Branch, isOpen: (branch: Branch) => boolean): Branch[] {
  const rows: Branch[] = [];
  const visit = (parent: Branch): void => {
    parent.sorted ??= [...(parent.children?.values() ?? [])].sort(byName);
    for (const branch of parent.sorted) {
      rows.push(branch);
      if (branch.children && isOpen(branch)) visit(branch);
    }
  };
  visit(root);
  return rows;
}

/** An MQTT filter if it has a wildcard, and otherwise words that must all appear in the subject or its fields' names. */
export function subjectSearch(query: string): (subject: string, fieldNames: () => string) => boolean {
  if (/[+#]/.test(query) && !topicFilterProblem(query)) return (subject) => matchesTopic(query, subject);
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  return (subject, fieldNames) =>
    words.every((word) => subject.toLowerCase().includes(word) || fieldNames().toLowerCase().includes(word));
}
