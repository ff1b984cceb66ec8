import type { VNode } from 'preact';
import { useEffect, useMemo, useState } from 'preact/hooks';
import { printable } from '../../../core/display.ts';
import { fieldsOf, summarize } from '../data/payload.ts';
import type { Topic, TopicStore } from '../data/topic-store.ts';
import { type Branch, buildTree, subjectSearch, visibleRows } from '../data/topic-tree.ts';
import { formatAge, plural } from '../format.ts';
import { useSize } from '../hooks.ts';
import { Icon } from '../ui/icon.tsx';

/** As in the stylesheet. */
const ROW_HEIGHT = 36;
const SPARE_ROWS = 6;
/** Up to this many topics, every branch starts open. */
const FEW_TOPICS = 100;

interface ListProps {
  store: TopicStore;
  query: string;
  chosen: string | undefined;
  onChoose(subject: string): void;
}

function matching({ topics }: TopicStore, query: string): string[] {
  const matches = subjectSearch(query);
  const fieldNames = ({ payload, earlier }: Topic): string =>
    [...fieldsOf(payload).map(({ path }) => path), ...(earlier?.keys() ?? [])].join(' ');
  return [...topics.values()]
    .filter((topic) => matches(topic.subject, () => fieldNames(topic)))
    .map(({ subject }) => subject);
}

function RowContent({ store, branch }: { store: TopicStore; branch: Branch }): VNode {
  const topic = store.topics.get(branch.path);
  const stale = topic && store.isStale(topic) ? ' stale' : '';
  return (
    <>
      <span class="name">{printable(branch.name) || '(no name)'}</span>
      {topic && <span class={`value${stale}`}>{summarize(topic.payload)}</span>}
      <span class={`age${stale}`}>
        {topic ? (topic.ageUnknown ? 'age unknown' : formatAge(Date.now() - topic.at)) : plural(branch.topics, 'topic')}
      </span>
    </>
  );
}

/** Only the rows in view exist in the page, so 10,000 topics cost no more to draw than 30. */
export function TopicList({ store, query, chosen, onChoose }: ListProps): VNode {
  const [viewport, { height }] = useSize<HTMLDivElement>();
  const [scrollTop, setScrollTop] = useState(0);
  const [toggled, setToggled] = useState<ReadonlyMap<string, boolean>>(new Map());
  const [cursor, setCursor] = useState(chosen);

  const tree = useMemo(() => buildTree(matching(store, query)), [store.shape, query]);
  const startsOpen = (branch: Branch): boolean =>
    query !== '' ||
    store.topics.size <= FEW_TOPICS ||
    branch.parent?.children?.size === 1 ||
    (chosen ?? '').startsWith(`${branch.path}/`);
  const isOpen = (branch: Branch): boolean => toggled.get(branch.path) ?? startsOpen(branch);
  const rows = useMemo(() => visibleRows(tree, isOpen), [tree, toggled]);
  const cursorAt = useMemo(() => rows.findIndex(({ path }) => path === cursor), [rows, cursor]);

  useEffect(() => {
    setToggled(new Map());
    viewport.current?.scrollTo(0, 0);
  }, [query]);

  useEffect(() => {
    const index = rows.findIndex(({ path }) => path === chosen);
    if (index >= 0 && height > 0) moveTo(index);
  }, [chosen, height > 0]);

  const setOpen = ({ path }: Branch, open: boolean): void => setToggled(new Map(toggled).set(path, open));

  function activate(branch: Branch, onArrow = false): void {
    setCursor(branch.path);
    if (branch.children && (onArrow || !store.topics.has(branch.path))) setOpen(branch, !isOpen(branch));
    else onChoose(branch.path);
  }

  function moveTo(index: number): void {
    const at = Math.max(0, Math.min(rows.length - 1, index));
    const element = viewport.current as HTMLElement;
    setCursor(rows[at]?.path);
    element.scrollTop = Math.max(Math.min(element.scrollTop, at * ROW_HEIGHT), (at + 1) * ROW_HEIGHT - height);
  }

  function onKeyDown(event: KeyboardEvent): void {
    const branch = rows[cursorAt];
    const open = branch?.children && isOpen(branch);
    const page = Math.floor(height / ROW_HEIGHT);
    const action = {
      ArrowDown: () => moveTo(cursorAt + 1),
      ArrowUp: () => moveTo(cursorAt - 1),
      PageDown: () => moveTo(cursorAt + page),
      PageUp: () => moveTo(cursorAt - page),
      Home: () => moveTo(0),
      End: () => moveTo(rows.length),
      ArrowRight: () => (branch?.children && !open ? setOpen(branch, true) : moveTo(cursorAt + 1)),
      ArrowLeft: () => (open ? setOpen(branch, false) : branch?.depth && moveTo(rows.indexOf(branch.parent as Branch))),
      Enter: () => branch && activate(branch),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
  const shown = rows.slice(first, first + Math.ceil(height / ROW_HEIGHT) + 2 * SPARE_ROWS);
  return (
    <div
      ref={viewport}
      class="tree"
      role="tree"
      aria-label="Topics"
      aria-activedescendant={cursorAt < 0 ? undefined : `topic-${cursorAt}`}
      tabIndex={0}
      onKeyDown={onKeyDown}
      onScroll={(event) => setScrollTop(event.currentTarget.scrollTop)}
    >
      {rows.length === 0 && <p class="muted">No topic matches.</p>}
      <div style={{ height: `${rows.length * ROW_HEIGHT}px`, paddingTop: `${first * ROW_HEIGHT}px` }}>
        {shown.map((branch, index) => (
          // biome-ignore lint/a11y/useKeyWithClickEvents: the tree handles the keys for its rows
          <div
            key={branch.path}
            id={`topic-${first + index}`}
            class={first + index === cursorAt ? 'cursor' : undefined}
            role="treeitem"
            tabIndex={-1}
            title={branch.path}
            aria-level={branch.depth + 1}
            aria-selected={branch.path === chosen}
            aria-expanded={branch.children && isOpen(branch)}
            style={{ '--depth': branch.depth }}
            onClick={(event) => activate(branch, (event.target as Element).closest('.arrow') !== null)}
          >
            <span class="arrow">{branch.children && <Icon name="right" />}</span>
            <RowContent store={store} branch={branch} />
          </div>
        ))}
      </div>
    </div>
  );
}
