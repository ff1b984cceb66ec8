import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { LogLine } from '../../../platform/recent-log.ts';
import { ADMIN } from '../api.ts';
import { formatTime, sentence } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Badge, Download, Segments, type Tone } from '../ui/controls.tsx';
import { Card, Table } from '../ui/layout.tsx';

const TONES: Readonly<Record<string, Tone>> = { warn: 'warn', error: 'bad', fatal: 'bad' };
const CHOICES = [
  [false, 'All'],
  [true, 'Warnings'],
] as const;

function what({ level, message, details }: LogLine): VNode {
  return (
    <>
      {level in TONES && <Badge tone={TONES[level]}>{level}</Badge>} {sentence(message)}{' '}
      <small class="mono">{details}</small>
    </>
  );
}

export function RecentLog(): VNode {
  const { data } = usePoll<{ lines: LogLine[] }>('/log', 5000);
  const [onlyWarnings, setOnlyWarnings] = useState(false);
  const lines = data?.lines.filter(({ level }) => !onlyWarnings || level in TONES).reverse();
  const actions = (
    <>
      <Segments label="Lines" value={onlyWarnings} options={CHOICES} onChange={setOnlyWarnings} />
      <Download href={`${ADMIN}/log`} name="edgebridge-log.json">
        Save
      </Download>
    </>
  );
  return (
    <Card title="Recent log" note="Since the gateway started, newest first" actions={actions}>
      {lines?.length === 0 && <p class="muted">Nothing yet.</p>}
      <Table
        rows={lines}
        rowKey={({ number }) => number}
        first={10}
        columns={[
          ['What', what],
          ['When', ({ time }) => formatTime(time), 'number'],
        ]}
      />
    </Card>
  );
}
