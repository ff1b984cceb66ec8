import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { formatBytes } from '../../../core/display.ts';
import type { SystemFacts } from '../../../features/admin/shapes.ts';
import { ADMIN } from '../api.ts';
import { formatSpan, formatTime } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Download } from '../ui/controls.tsx';
import { Card, Facts, Notice, Page } from '../ui/layout.tsx';
import { Reading } from '../ui/reading.tsx';
import type { PageProps } from './page.ts';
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

export function SystemPage({ status }: PageProps): VNode {
  const system = usePoll<SystemFacts>('/system', 3000).data;
  const { causes } = status.health;
  return (
    <Page title="System" note={`Running for ${formatSpan(status.uptime_seconds * 1000)}`}>
      {causes.length === 0 && <Notice tone="good">Everything is healthy.</Notice>}
      {causes.map(({ code, message }) => (
        <Notice key={code + message} tone={status.health.status === 'degraded' ? 'warn' : 'bad'}>
          {message}
        </Notice>
      ))}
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
                    `${name.toUpperCase()} listener`,
                    at,
                  ]),
                ]}
              />
            </Card>
            <Card title="Backup" actions={<Download href={`${ADMIN}/backup`}>Download backup</Download>}>
              <p>
                One file with the config, keys, logins, boards and stored messages. It holds secrets, so keep it
                private.
              </p>
              <p class="muted">
                To put it back, stop the gateway and run <code>edgebridge restore FILE</code>.
              </p>
            </Card>
          </div>
          <SystemUpdates />
        </>
      )}
    </Page>
  );
}
