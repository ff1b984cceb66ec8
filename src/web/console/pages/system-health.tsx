import type { VNode } from 'preact';
import { formatBytes } from '../../../core/display.ts';
import type { Part, Status } from '../../../features/admin/shapes.ts';
import { admin, queryOf } from '../api.ts';
import { formatNumber, formatSpan, formatTime, plural, withLocalTimes } from '../format.ts';
import { link } from '../route.ts';
import { Button } from '../ui/controls.tsx';
import { confirm } from '../ui/dialog.tsx';
import { Card, Notice, Table } from '../ui/layout.tsx';
import { DeleteSeries } from './delete-series.tsx';

/** The page on which each cause can be looked into. */
const PAGE_FOR: Readonly<Record<string, [page: string, label: string]>> = {
  config_refused: ['config', 'Open Config'],
  link_down: ['flow', 'Open Flow'],
  outbox_filling: ['flow', 'Open Flow'],
  sender_removed: ['letters', 'Open Dead letters'],
};

interface HealthProps {
  status: Status;
  refresh(): Promise<void>;
}

interface RemedyProps extends HealthProps {
  cause: Status['health']['causes'][number];
}

/** What the gateway's message would have a shell do. */
function Remedy({ cause: { code, message }, status, refresh }: RemedyProps): VNode | null {
  const dismiss = (method: string, path: string, body?: object): VNode => (
    <Button onClick={() => admin(method, path, body).finally(refresh)}>Dismiss</Button>
  );
  const { source, at } = status.config.refusal ?? {};
  if (code === 'config_refused' && (source === 'api' || source === 'rollback' || source === 'signal'))
    return dismiss('DELETE', `/config/refusal${queryOf({ at })}`);
  if (code === 'outbox_overflow' || code === 'receiver_removed')
    return dismiss('POST', '/delivery/dismiss', { seen: status.health.causes.map((shown) => shown.message) });
  if (code === 'history_series_limit') return <DeleteSeries />;
  if (code === 'store_set_aside') {
    const question = {
      title: 'Delete the damaged files?',
      detail: 'The gateway no longer uses them. What the repair could not read in them is then gone for good.',
      label: 'Delete',
      run: () => admin('DELETE', '/store/damaged').finally(refresh),
    };
    return <Button onClick={() => confirm(question)}>Delete the damaged files</Button>;
  }
  const stranded = status.stranded.find(({ sender_id }) => message.includes(` sender ${sender_id}, `));
  if (code !== 'sender_removed' || !stranded?.in_outbox) return null;
  const question = {
    title: `Give up on ${stranded.sender_id}?`,
    detail: `Its ${plural(stranded.in_outbox, 'waiting message')} become dead letters, which you can export or purge.`,
    label: 'Make dead letters',
    run: () => admin('POST', '/dlq/collect', { sender_id: stranded.sender_id }).finally(refresh),
  };
  return <Button onClick={() => confirm(question)}>Make dead letters</Button>;
}

export function Health({ status, refresh }: HealthProps): VNode {
  const { status: verdict, causes } = status.health;
  function actions(cause: RemedyProps['cause']): VNode {
    const [page, label] = PAGE_FOR[cause.code] ?? [];
    return (
      <>
        <Remedy {...{ cause, status, refresh }} />
        {page && (
          <a class="button" href={link(page)}>
            {label}
          </a>
        )}
      </>
    );
  }
  return (
    <>
      {verdict === 'ok' && <Notice tone="good">Everything is healthy.</Notice>}
      {verdict === 'not_running' && <Notice tone="warn">The gateway is starting or stopping.</Notice>}
      {causes.map((cause, index) => (
        <Notice key={cause.code + index} tone={verdict === 'degraded' ? 'warn' : 'bad'} actions={actions(cause)}>
          {withLocalTimes(cause.message)}
        </Notice>
      ))}
    </>
  );
}

function fill({ outbox }: Part): string {
  if (!outbox) return '';
  const fullIn = outbox.seconds_left ? `, full in ${formatSpan(outbox.seconds_left * 1000)}` : '';
  return `${formatBytes(outbox.bytes)} of ${formatBytes(outbox.max_bytes)}${fullIn}`;
}

function lost({ overflow }: Part): string {
  if (!overflow) return 'None';
  return `${plural(overflow.count, 'message')}, from ${formatTime(overflow.first_at)} to ${formatTime(overflow.last_at)}`;
}

/** The senders that have messages waiting, or have had no room for some. */
export function Backlogs({ parts }: Pick<Status, 'parts'>): VNode | null {
  const behind = parts.filter(
    ({ backlog, state, outbox, overflow }) => overflow || outbox?.filling || (backlog && state !== 'up'),
  );
  if (behind.length === 0) return null;
  return (
    <Card title="Waiting to be sent">
      <Table
        rows={behind}
        rowKey={({ id }) => id}
        columns={[
          ['Sender', ({ id }) => id, 'mono'],
          ['Waiting', ({ backlog = 0 }) => formatNumber(backlog), 'number'],
          ['Outbox', fill],
          ['Did not fit', lost],
        ]}
      />
    </Card>
  );
}
