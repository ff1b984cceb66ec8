import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { formatBytes } from '../../../core/display.ts';
import type { GroupStatus, QueueStatus } from '../../../queue/status.ts';
import { formatNumber, plural } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Badge, Button } from '../ui/controls.tsx';
import { confirm } from '../ui/dialog.tsx';
import { Card, Empty, Page, Table, Unloaded } from '../ui/layout.tsx';
import { discard, GroupMessages } from './group-messages.tsx';

function QueueCard({ queue, refresh }: { queue: QueueStatus; refresh(): Promise<void> }): VNode {
  const [shown, setShown] = useState<string>();
  const { name, depth, bytes, max_bytes, end, groups } = queue;
  const path = `/queues/${encodeURIComponent(name)}`;
  const groupPath = (group: string): string => `${path}/groups/${encodeURIComponent(group)}`;
  const ask = (label: string, title: string, detail: string, target: string): void =>
    confirm({ label, title, detail, run: () => discard(target).finally(refresh) });

  const all = plural(depth, 'message');
  const purge = (): void =>
    ask(
      'Purge',
      `Purge ${name}?`,
      `${all} will be discarded. Any that come later stay.`,
      `${path}/messages?before=${end}`,
    );
  const remove = (): void =>
    ask('Delete', `Delete ${name}?`, `Its groups and its ${all} go with it.`, `${path}?end=${end}`);
  function removeGroup(group: GroupStatus): void {
    const detail =
      groups.length === 1
        ? `It is the last group, so the queue's ${all} will be discarded.`
        : 'Messages that only it awaits are discarded.';
    ask('Remove', `Remove ${group.name}?`, detail, `${groupPath(group.name)}?before=${end}`);
  }
  const groupActions = (group: GroupStatus): VNode => (
    <div class="actions">
      <Button onClick={() => setShown(shown === group.name ? undefined : group.name)}>
        {shown === group.name ? 'Hide messages' : 'Messages'}
      </Button>
      {group.members.length === 0 && <Button onClick={() => removeGroup(group)}>Remove</Button>}
    </div>
  );
  const members = (group: GroupStatus): VNode | string =>
    group.members.map((member) => member.name).join(', ') || <Badge tone="warn">None connected</Badge>;

  const held = `${all}, ${formatBytes(bytes)} of ${formatBytes(max_bytes)}`;
  const actions = (
    <>
      <Button disabled={depth === 0} onClick={purge}>
        Purge
      </Button>
      <Button onClick={remove}>Delete</Button>
    </>
  );
  return (
    <Card
      title={name}
      note={groups.length === 0 ? `${held}. With no group, it keeps everything.` : held}
      actions={actions}
    >
      <Table
        rows={groups}
        rowKey={(group) => group.name}
        columns={[
          ['Group', (group) => <strong>{group.name}</strong>],
          ['Members', members],
          ['Lag', (group) => formatNumber(group.lag), 'number'],
          ['In flight', (group) => formatNumber(group.in_flight), 'number'],
          ['', groupActions, 'number'],
        ]}
      />
      {shown !== undefined && groups.some((group) => group.name === shown) && (
        <GroupMessages key={shown} name={shown} path={groupPath(shown)} onCleared={refresh} />
      )}
    </Card>
  );
}

export function QueuesPage(): VNode {
  const { data, error, refresh } = usePoll<{ queues: QueueStatus[] }>('/queues', 2000);
  if (!data) return <Unloaded title="Queues" error={error} />;
  return (
    <Page title="Queues" note={data.queues.length ? "A group's lag is what it has still to settle" : ''}>
      {data.queues.length === 0 && (
        <div class="card">
          <Empty icon="queues" title="No queues yet">
            <p>
              Publish to <code>$queue/NAME</code> to make one. Workers share its messages by subscribing to{' '}
              <code>$share/GROUP/$queue/NAME</code>.
            </p>
          </Empty>
        </div>
      )}
      {data.queues.map((queue) => (
        <QueueCard key={queue.name} queue={queue} refresh={refresh} />
      ))}
    </Page>
  );
}
