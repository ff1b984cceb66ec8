import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Status } from '../../features/admin/shapes.ts';
import { usePoll } from './hooks.ts';
import { LoginPage, SaveKeyDialog } from './pages/login.tsx';
import { Wall } from './pages/wall.tsx';
import { useRoute } from './route.ts';
import { Shell } from './shell.tsx';
import { Empty } from './ui/layout.tsx';
import { Toasts } from './ui/toasts.tsx';

const STATUS_POLL_MS = 2000;

function Console({ route }: { route: string[] }): VNode {
  const status = usePoll<Status>('/status', STATUS_POLL_MS);
  const [keyToSave, setKeyToSave] = useState<string>();
  const [page, code] = route;

  function loggedIn(adminKey: string | undefined): Promise<void> {
    setKeyToSave(adminKey);
    return status.refresh();
  }

  function content(): VNode {
    if (status.error?.status === 401)
      return <LoginPage code={page === 'login' ? code : undefined} onLogin={loggedIn} />;
    if (status.data)
      return (
        <Shell status={status.data} statusIsOld={status.error !== undefined} refresh={status.refresh} route={route} />
      );
    if (status.error?.status === 404) {
      return (
        <Empty icon="system" title="The console is on another port">
          <p>This gateway serves its admin API only on http.admin_addr. Open that address instead.</p>
        </Empty>
      );
    }
    return <Empty icon={status.error ? 'warning' : 'live'} title="Waiting for the gateway" />;
  }

  return (
    <>
      {content()}
      {keyToSave && <SaveKeyDialog adminKey={keyToSave} onClose={() => setKeyToSave(undefined)} />}
    </>
  );
}

export function App(): VNode {
  const route = useRoute();
  const [page, id = '', token = ''] = route;
  return (
    <>
      <Toasts />
      {page === 'wall' ? <Wall key={id + token} id={id} token={token} /> : <Console route={route} />}
    </>
  );
}
