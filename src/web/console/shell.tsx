import type { ComponentType, VNode } from 'preact';
import { useEffect, useMemo, useRef } from 'preact/hooks';
import type { Status } from '../../features/admin/shapes.ts';
import { FEED_STREAM } from '../../features/console/shapes.ts';
import type { FleetReply } from '../../features/fleet/shapes.ts';
import { API, admin, call } from './api.ts';
import { TopicStore } from './data/topic-store.ts';
import { formatNumber, sentence, withLocalTimes } from './format.ts';
import { usePoll } from './hooks.ts';
import { AlertsPage } from './pages/alerts.tsx';
import { BoardsPage } from './pages/boards.tsx';
import { ConfigPage } from './pages/config.tsx';
import { DeadLettersPage } from './pages/dead-letters.tsx';
import { DevicesPage } from './pages/devices.tsx';
import { FleetPage } from './pages/fleet.tsx';
import { FlowPage } from './pages/flow.tsx';
import { HistoryPage } from './pages/history.tsx';
import { LivePage } from './pages/live.tsx';
import type { PageProps } from './pages/page.ts';
import { QueuesPage } from './pages/queues.tsx';
import { SystemPage } from './pages/system.tsx';
import { link } from './route.ts';
import { ConnectionBadge, ConnectionNotice, useOffline } from './ui/connection.tsx';
import { Button, IconButton } from './ui/controls.tsx';
import { Dialogs } from './ui/dialog.tsx';
import { Icon, type IconName } from './ui/icon.tsx';
import { Notice } from './ui/layout.tsx';
import { ThemeButton } from './ui/theme.tsx';

type Entry = [id: IconName, title: string, view: ComponentType<PageProps>];

const LIVE: Entry = ['live', 'Live', LivePage];
const PAGES: Entry[] = [
  LIVE,
  ['boards', 'Boards', BoardsPage],
  ['history', 'History', HistoryPage],
  ['alerts', 'Alerts', AlertsPage],
  ['flow', 'Flow', FlowPage],
  ['devices', 'Devices', DevicesPage],
  ['fleet', 'Fleet', FleetPage],
  ['letters', 'Dead letters', DeadLettersPage],
  ['queues', 'Queues', QueuesPage],
  ['config', 'Config', ConfigPage],
  ['system', 'System', SystemPage],
];

function openStore(): TopicStore {
  return new TopicStore({ stream: FEED_STREAM, latest: () => admin('GET', '/topics') });
}

interface ShellProps {
  status: Status;
  statusIsOld: boolean;
  refresh(): Promise<void>;
  route: string[];
}

export function Shell({ status, statusIsOld, refresh, route }: ShellProps): VNode {
  const store = useMemo(openStore, []);
  const [page, argument] = route;
  const [current, title, View] = PAGES.find(([id]) => id === page) ?? LIVE;
  const [cause, ...otherCauses] = status.health.causes;
  const offline = useOffline(store, statusIsOld);
  const loadedVersion = useRef(status.version).current;
  const main = useRef<HTMLElement>(null);
  const firing = usePoll<{ alerts: unknown[] }>('/alerts', 5000).data?.alerts.length ?? 0;
  const isCentre = Boolean(usePoll<FleetReply>('/fleet?limit=0', 30_000).data?.total);

  useEffect(() => () => store.close(), [store]);
  useEffect(() => {
    document.title = `${title} · ${status.id}`;
    if (page !== current) location.replace(link(current));
  }, [title, status.id, page]);
  useEffect(() => {
    // Someone who has chosen a page by keyboard goes on in it, rather than through the rest of the list.
    if (document.activeElement?.closest('nav')) main.current?.focus();
  }, [current]);

  return (
    <div class="shell">
      <header class="brand">
        <img src="console/icon.svg" alt="" />
        <div>
          <strong>{status.id}</strong>
          <small>edgebridge {status.version}</small>
        </div>
      </header>
      <nav aria-label="Pages">
        {PAGES.filter(([id]) => id !== 'fleet' || isCentre || id === current).map(([id, name]) => (
          <a key={id} href={link(id)} aria-current={id === current ? 'page' : undefined}>
            <Icon name={id} />
            <span>{name}</span>
            {id === 'alerts' && firing > 0 && <b>{formatNumber(firing)}</b>}
            {id === 'letters' && status.dlq.count > 0 && <b>{formatNumber(status.dlq.count)}</b>}
          </a>
        ))}
      </nav>
      <footer class="session">
        <ConnectionBadge store={store} />
        <ThemeButton />
        <IconButton icon="exit" label="Log out" onClick={() => call('DELETE', `${API}/session`).finally(refresh)} />
      </footer>
      <main key={current} ref={main} tabIndex={-1}>
        <ConnectionNotice store={store} statusIsOld={statusIsOld} />
        {cause && !offline && current !== 'system' && (
          <Notice tone="warn">
            <span class="brief">{sentence(withLocalTimes(cause.message))}</span>
            <a href={link('system')}>
              {otherCauses.length > 0 ? `Details, and ${otherCauses.length} more` : 'Details'}
            </a>
          </Notice>
        )}
        {status.version !== loadedVersion && (
          <Notice tone="warn" actions={<Button onClick={() => location.reload()}>Reload</Button>}>
            {`The gateway now runs ${status.version}, and this page is from ${loadedVersion}.`}
          </Notice>
        )}
        <View
          status={status}
          statusIsOld={statusIsOld}
          store={store}
          argument={page === current ? argument : undefined}
          refreshStatus={refresh}
        />
        <Dialogs />
      </main>
    </div>
  );
}
