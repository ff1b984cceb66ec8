import type { VNode } from 'preact';
import { printable } from '../../../core/display.ts';
import type { CommandRecord } from '../../../features/console/boards/shapes.ts';
import { formatTime } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Card, Table } from '../ui/layout.tsx';

export function CommandLog(): VNode | null {
  const commands = usePoll<{ commands: (CommandRecord & { ts: number })[] }>('/commands', 3000).data?.commands;
  if (!commands?.length) return null;
  return (
    <Card title="Commands" note="What the controls of every board have sent">
      <Table
        rows={commands}
        first={10}
        rowKey={({ ts, topic }) => `${ts} ${topic}`}
        columns={[
          ['Time', ({ ts }) => formatTime(new Date(ts).toISOString())],
          ['Tile', ({ board, tile }) => [board, tile].filter(Boolean).join(' · ')],
          ['Sent', ({ topic, payload }) => printable(`${topic} ${payload}`), 'mono'],
          ['By', ({ by, address }) => `${by} at ${address}`],
        ]}
      />
    </Card>
  );
}
