import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { formatBytes } from '../../../core/display.ts';
import type {
  DeadLetterPage,
  DeadLetterSummary,
  DeadLetterView,
  RedriveResult,
} from '../../../features/admin/shapes.ts';
import { ADMIN, admin, queryOf } from '../api.ts';
import { formatNumber, formatTime, plural, sentence } from '../format.ts';
import { refreshAll, usePoll } from '../hooks.ts';
import { Badge, Button, Download, Select } from '../ui/controls.tsx';
import { confirm } from '../ui/dialog.tsx';
import { Empty, Notice, Page, Pager, Table, Unloaded } from '../ui/layout.tsx';
import { Subject } from '../ui/reading.tsx';
import { toast } from '../ui/toasts.tsx';
import { LetterDialog } from './letter-dialog.tsx';
import { type Filter, filterForApi, isFiltered, LetterFilter } from './letter-filter.tsx';
import type { PageProps } from './page.ts';
import { describeRedrive, useRedriveJob } from './redrive-job.tsx';

const PAGE_SIZE = 50;
const POLL_MS = 3000;

/** The filter and the last letter of the latest export, so that a purge takes nothing that the export lacks. */
let exported: { query: string; through: string } | undefined;

function origin({ route_id, category, extra_info: { queue, group } = {} }: DeadLetterView): string {
  return queue ? `Queue ${queue}${group ? `, group ${group}` : ''}` : route_id || category;
}

function why({ error_code, reason }: DeadLetterView): VNode {
  return (
    <>
      <Badge>{error_code}</Badge> {sentence(reason)}
    </>
  );
}

export function DeadLettersPage({ status: { dlq, routes }, refreshStatus }: PageProps): VNode {
  const [filter, setFilter] = useState<Filter>({});
  const [wantedOffset, setOffset] = useState(0);
  const [opened, setOpened] = useState<string>();
  const [toRoute, setToRoute] = useState('');
  const chosen = filterForApi(filter);
  const query = queryOf(chosen);
  const all = usePoll<DeadLetterSummary>('/dlq/summary', POLL_MS);
  const matching = usePoll<DeadLetterSummary>(`/dlq/summary${query}`, POLL_MS);
  const { count = 0, through, kinds = [] } = matching.data ?? {};
  const offset = wantedOffset < count ? wantedOffset : 0;
  const page = usePoll<DeadLetterPage>(`/dlq/messages${queryOf({ ...chosen, limit: PAGE_SIZE, offset })}`, POLL_MS);
  const job = useRedriveJob(refresh);
  const letters = page.data?.messages;
  if (!letters || !matching.data) return <Unloaded title="Dead letters" error={page.error} />;

  const goneRoutes = new Set(
    kinds.flatMap(({ route_id }) => (!route_id || routes.some(({ id }) => id === route_id) ? [] : route_id)),
  );
  // The gateway sends every letter by a route that is named, so none may be among them whose own is still there.
  const allGone = kinds.every(({ route_id }) => goneRoutes.has(route_id));
  const to_route = allGone && routes.some(({ id }) => id === toRoute) ? toRoute : undefined;

  function chooseRoute(id: string): void {
    setToRoute(id);
    if (id && !allGone) changeFilter({ ...filter, route_id: [...goneRoutes][0] as string });
  }

  function refresh(): Promise<void> {
    return refreshAll(all, matching, page, { refresh: refreshStatus });
  }

  async function redrive({ id, route_id }: DeadLetterView): Promise<void> {
    const body = { ids: [id], to_route: goneRoutes.has(route_id) ? to_route : undefined };
    const result = await admin<RedriveResult>('POST', '/dlq/redrive', body).finally(refresh);
    toast(describeRedrive(result), result.failed > 0 ? 'bad' : 'good');
  }

  async function purge(): Promise<void> {
    const saved =
      exported?.query === query &&
      (await admin<DeadLetterSummary>('GET', `/dlq/summary${queryOf({ ...chosen, through: exported.through })}`));
    const doomed = saved && saved.count > 0 ? saved : { count, through };
    const advice =
      doomed === saved
        ? 'They are those of your export, so check that its download has finished.'
        : 'Export them first to keep a copy.';
    confirm({
      title: `Purge ${plural(doomed.count, 'dead letter')}?`,
      detail: `They will be deleted for good. ${advice} Any that came later stay.`,
      label: 'Purge',
      async run() {
        const body = { ...chosen, through: doomed.through };
        const { deleted } = await admin<{ deleted: number }>('POST', '/dlq/delete-by-filter', body).finally(refresh);
        toast(`Deleted ${plural(deleted, 'dead letter')}`);
      },
    });
  }

  // Until the count for a new filter has come, there is nothing that the user has seen to act on.
  const which = isFiltered(filter) ? formatNumber(count) : 'all';
  const actions = count > 0 && matching.current && (
    <>
      <Download
        href={`${ADMIN}/dlq/export${queryOf({ ...chosen, through })}`}
        onStart={() => {
          exported = { query, through: through as string };
        }}
      >
        Export
      </Download>
      <Button onClick={purge}>{`Purge ${which}`}</Button>
      <Button kind="primary" disabled={job.running} onClick={() => job.start({ ...chosen, through, to_route })}>
        {`Redrive ${which}`}
      </Button>
    </>
  );
  const rowActions = (letter: DeadLetterView): VNode => (
    <div class="actions">
      <Button onClick={() => setOpened(letter.id)}>View</Button>
      <Button onClick={() => redrive(letter)}>Redrive</Button>
    </div>
  );

  const total = all.data?.count ?? count;
  const size = isFiltered(filter)
    ? `${formatNumber(count)} of ${plural(total, 'message')}`
    : `${plural(count, 'message')}, ${formatBytes(dlq.bytes)}`;
  const changeFilter = (next: Filter): void => {
    setFilter(next);
    setOffset(0);
  };
  return (
    <Page
      title="Dead letters"
      note={!matching.current && !matching.error ? 'Counting…' : total > 0 && `${size}, oldest first`}
      actions={actions}
    >
      {job.view}
      {(total > 0 || isFiltered(filter)) && (
        <LetterFilter filter={filter} kinds={all.data?.kinds ?? []} onChange={changeFilter} />
      )}
      {matching.error?.status === 400 && <Notice tone="bad">{matching.error.message}</Notice>}
      {goneRoutes.size > 0 && (
        <Select
          label={`The config no longer has ${[...goneRoutes].join(', ')}. Redrive those letters by`}
          value={to_route ?? ''}
          options={[['', 'The route that has taken its place'], ...routes.map(({ id }) => [id, id] as const)]}
          onChange={chooseRoute}
        />
      )}
      <div class="card" aria-busy={!page.current}>
        {letters.length === 0 && (
          <Empty icon="letters" title={isFiltered(filter) ? 'None matches' : 'No dead letters'}>
            <p>A message that cannot be delivered waits here with the reason, until you send it again or delete it.</p>
          </Empty>
        )}
        <Table
          rows={letters}
          rowKey={({ id }) => id}
          columns={[
            ['Subject', (letter) => <Subject subject={letter.subject} />, 'mono'],
            ['Why', why],
            ['From', origin],
            ['Failed', (letter) => formatTime(letter.failed_at), 'number'],
            ['', rowActions, 'number'],
          ]}
        />
        <Pager
          text={`${formatNumber(offset + 1)} to ${formatNumber(offset + letters.length)}`}
          older={offset > 0 && (() => setOffset(offset - PAGE_SIZE))}
          newer={offset + PAGE_SIZE < count && (() => setOffset(offset + PAGE_SIZE))}
        />
      </div>
      {opened && <LetterDialog id={opened} refresh={refresh} onClose={() => setOpened(undefined)} />}
    </Page>
  );
}
