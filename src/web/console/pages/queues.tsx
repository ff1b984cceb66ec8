import type { VNode } from 'preact';
import { formatBytes } from '../../../core/display.ts';
import type { GroupStatus, QueueStatus } from '../../../queue/status.ts';
import { admin } from '../api.ts';
import { formatNumber, plural } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Badge, Button } from '../ui/controls.tsx';
import { useConfirm } from '../ui/dialog.tsx';
import { Card, Empty, Page, Table } from '../ui/layout.tsx';

function QueueCard({ queue, refresh }: { queue: QueueStatus; refresh(): void }): VNode {
  const [confirmation, confirm] = useConfirm();
  const { name, depth, bytes, max_bytes, groups } = queue;
  const ask = (label: string, title: string, detail: string, path: string): void =>
    confirm({
      label,
      title,
      detail,
      run: () => admin('DELETE', `/queues/${encodeURIComponent(name)}${path}`).then(refresh),
    });

  const purge = (): void =>
    ask('Purge', `Purge ${name}?`, `${plural(depth, 'message')} will be discarded.`, '/messages');
  const remove = (): void => ask('Delete', `Delete ${name}?`, 'Its messages and groups go with it.', '');
  const removeGroup = (group: GroupStatus): void =>
    ask(
      'Remove',
      `Remove ${group.name}?`,
      'Messages that only it awaits are discarded.',
      `/groups/${encodeURIComponent(group.name)}`,
    );
  const members = (group: GroupStatus): VNode | string =>
    group.members.map((member) => member.name).join(', ') || <Badge tone="warn">None connected</Badge>;

  const held = `${plural(depth, 'message')}, ${formatBytes(bytes)} of ${formatBytes(max_bytes)}`;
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
        columns={[
          ['Group', (group) => <strong>{group.name}</strong>],
          ['Members', members],
          ['Lag', (group) => formatNumber(group.lag), 'number'],
          ['In flight', (group) => formatNumber(group.in_flight), 'number'],
          [
            '',
            (group) => group.members.length === 0 && <Button onClick={() => removeGroup(group)}>Remove</Button>,
            'number',
          ],
        ]}
      />
      {confirmation}
    </Card>
  );
}

export function QueuesPage(): VNode {
  const { data, refresh } = usePoll<{ queues: QueueStatus[] }>('/queues', 2000);
  return (
    <Page title="Queues" note={data?.queues.length ? "A group's lag is what it has still to settle" : ''}>
      {data?.queues.length === 0 && (
        <div class="card">
          <Empty icon="queues" title="No queues yet">
            <p>
              Publish to <code>$queue/NAME</code> to make one. Workers share its messages by subscribing to{' '}
              <code>$share/GROUP/$queue/NAME</code>.
            </p>
          </Empty>
        </div>
      )}
      {data?.queues.map((queue) => (
        <QueueCard key={queue.name} queue={queue} refresh={refresh} />
      ))}
    </Page>
  );
}
