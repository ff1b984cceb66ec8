import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { hasFailed, notesOn } from '../../../features/fleet/progress.ts';
import type { FleetReply, Site } from '../../../features/fleet/shapes.ts';
import { formatNumber, formatSpan, formatTime, plural, sentence } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Badge, Input, Segments } from '../ui/controls.tsx';
import { Card, Empty, Page, Table, Unloaded } from '../ui/layout.tsx';

const POLL_MS = 5000;
const MOST_KINDS = 3;
const VIEWS = [
  ['all', 'All'],
  ['attention', 'Need attention'],
] as const;

const shortConfig = ({ config }: Site): string | undefined => config?.slice(0, 12);

function needsAttention({ online, health, edited_locally, rejected, last_update, system_update }: Site): boolean {
  return (
    !online || health !== 'ok' || !!edited_locally || !!rejected || hasFailed(last_update) || hasFailed(system_update)
  );
}

function healthOf({ online, health = 'online' }: Site): VNode {
  if (!online) return <Badge tone="bad">Offline</Badge>;
  if (health === 'ok') return <Badge tone="good">Healthy</Badge>;
  return (
    <Badge tone={health === 'unhealthy' ? 'bad' : 'warn'}>{health.replace(/^./, (first) => first.toUpperCase())}</Badge>
  );
}

/** Such as "Version 1.1.0 on 40, 1.0.0 on 2. ", or nothing if no site has said. */
function spread(title: string, sites: readonly Site[], kindOf: (site: Site) => string | undefined): string {
  const counts = new Map<string, number>();
  for (const kind of sites.flatMap((site) => kindOf(site) ?? [])) counts.set(kind, (counts.get(kind) ?? 0) + 1);
  const kinds = [...counts].sort(([, a], [, b]) => b - a).map(([kind, count]) => `${kind} on ${formatNumber(count)}`);
  const listed = [
    ...kinds.slice(0, MOST_KINDS),
    ...(kinds.length > MOST_KINDS ? [`${kinds.length - MOST_KINDS} more`] : []),
  ].join(', ');
  return listed && `${title} ${listed}. `;
}

function SiteTable({ sites, now }: { sites: readonly Site[]; now: string }): VNode {
  const lastSeen = ({ online, last_seen }: Site): VNode | string | undefined =>
    online
      ? 'now'
      : last_seen && (
          <span title={formatTime(last_seen)}>{formatSpan(Date.parse(now) - Date.parse(last_seen))} ago</span>
        );
  return (
    <Table
      rows={sites}
      rowKey={({ name }) => name}
      columns={[
        ['Site', ({ name }) => <strong>{name}</strong>],
        ['Health', healthOf],
        ['Version', ({ version }) => version],
        ['Config', (site) => site.config && <code>{shortConfig(site)}</code>],
        ['Backlog', ({ backlog }) => backlog !== undefined && formatNumber(backlog), 'number'],
        ['Last seen', lastSeen],
        ['Notes', (site) => notesOn(site).map((note) => <div key={note}>{sentence(note)}</div>)],
      ]}
    />
  );
}

export function FleetPage(): VNode {
  const { data, error } = usePoll<FleetReply>('/fleet', POLL_MS);
  const [search, setSearch] = useState('');
  const [view, setView] = useState<(typeof VIEWS)[number][0]>('all');
  if (!data) return <Unloaded title="Fleet" error={error} />;
  const { sites, now } = data;
  if (sites.length === 0) {
    return (
      <Page title="Fleet">
        <div class="card">
          <Empty icon="devices" title="No site has reported yet">
            <p>
              A box appears here once its config has a <code>fleet</code> section whose remote is this gateway.
            </p>
          </Empty>
        </div>
      </Page>
    );
  }

  const wanted = search.trim().toLowerCase();
  const matches = ({ name, version, config }: Site): boolean =>
    name.toLowerCase().includes(wanted) || [version, config].some((text) => text?.startsWith(wanted));
  const troubled = sites.filter(needsAttention);
  const shown = [...troubled, ...(view === 'all' ? sites.filter((site) => !needsAttention(site)) : [])].filter(matches);
  const online = sites.filter((site) => site.online).length;
  return (
    <Page title="Fleet" note={`${formatNumber(online)} of ${plural(sites.length, 'site')} online`}>
      <Card
        title="Sites"
        note={spread('Version', sites, ({ version }) => version) + spread('Config', sites, shortConfig)}
        actions={<Segments label="Sites to show" value={view} options={VIEWS} onChange={setView} />}
      >
        <Input label="Find a site" placeholder="Name, version or config" value={search} onInput={setSearch} />
        <SiteTable sites={shown} now={now} />
        {shown.length === 0 && <p>{wanted ? 'No site matches.' : 'Every site is well.'}</p>}
      </Card>
    </Page>
  );
}
