import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { formatBytes } from '../../../core/display.ts';
import type { SystemFacts } from '../../../features/admin/shapes.ts';
import { admin, afterRestart } from '../api.ts';
import { formatSpan, formatTime } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { useOffline } from '../ui/connection.tsx';
import { Button } from '../ui/controls.tsx';
import { confirm } from '../ui/dialog.tsx';
import { Card, Facts, Notice, Page } from '../ui/layout.tsx';
import { Reading } from '../ui/reading.tsx';
import { toast } from '../ui/toasts.tsx';
import type { PageProps } from './page.ts';
import { Backup } from './system-backup.tsx';
import { Backlogs, Health } from './system-health.tsx';
import { RecentLog } from './system-log.tsx';
import { SystemUpdates } from './system-updates.tsx';

const TOLERATED_SKEW_MS = 60_000;

interface UsageProps {
  title: string;
  of: { total_bytes: number; free_bytes: number };
  own: string;
}

function Usage({ title, of: { total_bytes: total, free_bytes: free }, own }: UsageProps): VNode {
  return (
    <Card title={title}>
      <Reading text={formatBytes(free)} unit={`free of ${formatBytes(total)}`} />
      <progress
        class={free < total / 10 ? 'bad' : undefined}
        aria-label={`${title} used`}
        max={total}
        value={total - free}
      />
      <small>{own}</small>
    </Card>
  );
}

function Clock({ clock }: Pick<SystemFacts, 'clock'>): VNode {
  const skew = useMemo(() => Date.parse(clock.now) - Date.now(), [clock]);
  const synchronized = clock.synchronized ? ' · synchronized' : ' · not synchronized';
  return (
    <Card title="Clock">
      <Reading text={new Date(clock.now).toLocaleTimeString(undefined, { timeStyle: 'short' })} />
      <small>{`${formatTime(clock.now)} · the box is set to ${clock.time_zone}${clock.synchronized === undefined ? '' : synchronized}`}</small>
      {Math.abs(skew) > TOLERATED_SKEW_MS && (
        <Notice tone="warn">{`${formatSpan(Math.abs(skew))} ${skew > 0 ? 'ahead of' : 'behind'} this browser. Timestamps may be wrong; delivery is not affected.`}</Notice>
      )}
    </Card>
  );
}

async function restart(): Promise<void> {
  const before = await admin<{ run: string }>('POST', '/restart');
  toast('Restarting…');
  afterRestart(async () => (await admin<typeof before>('GET', '/restart')).run !== before.run).then(
    () => toast('The gateway has restarted'),
    (error: Error) => toast(error.message, 'bad'),
  );
}

export function SystemPage({ status, store, statusIsOld, refreshStatus }: PageProps): VNode {
  const system = usePoll<SystemFacts>('/system', 3000).data;
  const offline = useOffline(store, statusIsOld);
  const ask = (): void =>
    confirm({
      title: 'Restart the gateway?',
      detail: 'Devices and dashboards are cut off for a moment, and connect again. Stored messages are kept.',
      label: 'Restart',
      run: restart,
    });
  const note = offline
    ? 'Its health is unknown while it does not answer'
    : `Running for ${formatSpan(status.uptime_seconds * 1000)}`;
  return (
    <Page
      title="System"
      note={note}
      actions={
        <Button disabled={offline} onClick={ask}>
          Restart
        </Button>
      }
    >
      {!offline && <Health status={status} refresh={refreshStatus} />}
      <Backlogs parts={status.parts} />
      {!system && <p class="muted">Loading…</p>}
      {system && (
        <>
          <div class="columns narrow">
            {system.disk && (
              <Usage title="Disk" of={system.disk} own={`The store takes ${formatBytes(status.store.file_bytes)}`} />
            )}
            <Usage
              title="Memory"
              of={system.memory}
              own={`The gateway takes ${formatBytes(system.memory.rss_bytes)}`}
            />
            <Clock clock={system.clock} />
          </div>
          <div class="columns">
            <Card title="About">
              <Facts
                facts={[
                  ['Version', `edgebridge ${system.version}`],
                  ['Runs on', `${system.platform}, Node ${system.node}, ${system.http_engine} HTTP engine`],
                  ['Host', system.hostname],
                  ['Addresses', system.addresses.join(', ')],
                  ['Load', system.load_average.map((load) => load.toFixed(2)).join(', ')],
                  ['Processor', system.cpu_celsius && `${Math.round(system.cpu_celsius)} °C`],
                  ['State folder', status.store.directory],
                  ...Object.entries(status.listeners).map(([name, at]): [string, string] => [
                    `Port for ${/^(https?|mqtts?|wss?|amqp.*)$/.test(name) ? name.toUpperCase() : name}`,
                    at,
                  ]),
                ]}
              />
            </Card>
            <Backup />
          </div>
          <SystemUpdates />
          <RecentLog />
        </>
      )}
    </Page>
  );
}
