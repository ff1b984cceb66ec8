import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { DeviceView, RefusalView, SessionView, UserView } from '../../../broker/shapes.ts';
import { admin, queryOf } from '../api.ts';
import { formatNumber, formatSpan, formatTime, plural, sentence } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { link } from '../route.ts';
import { Badge, Button, Input, Snippet } from '../ui/controls.tsx';
import { confirm } from '../ui/dialog.tsx';
import { Card, type Column, Empty, Page, Table, Unloaded } from '../ui/layout.tsx';
import { ImportLoginsDialog } from './import-logins.tsx';
import { AddLoginDialog, EditLoginDialog } from './login-dialogs.tsx';
import type { PageProps } from './page.ts';

const POLL_MS = 2000;
/** So that no list buries those below it. */
const FIRST_ROWS = 8;
const FIRST_REFUSALS = 3;
/** The device is connected in spite of these. */
const NOTICES = ['subscription_limited', 'will_ignored'];

/** Whether any of these texts has what was searched for. */
type Matches = (...texts: (string | undefined)[]) => boolean;

const filters = (list: string[]): string => list.join(', ') || 'nothing';

function Connected({ matches }: { matches: Matches }): VNode {
  const devices = usePoll<{ devices: DeviceView[] }>('/broker/devices', POLL_MS).data?.devices;
  return (
    <Card
      title="Connected"
      note={devices?.length === 0 ? 'Nothing is connected. Add a login, and give it to a device.' : ''}
    >
      <Table
        rows={devices?.filter(({ client_id, user, address }) => matches(client_id, user, address))}
        first={FIRST_ROWS}
        columns={[
          ['Client', (device) => device.client_id || '(no id)', 'mono'],
          ['Login', (device) => device.user ?? 'anonymous'],
          ['Address', (device) => device.address],
          ['Protocol', (device) => `${device.protocol} ${device.version ?? ''}`],
          ['Connected for', (device) => formatSpan(device.connected_seconds * 1000), 'number'],
          ['Published', (device) => formatNumber(device.published), 'number'],
        ]}
      />
    </Card>
  );
}

function why({ cause, detail }: RefusalView): VNode {
  return (
    <>
      {NOTICES.includes(cause) && <Badge>Let in</Badge>} {sentence(detail)}
    </>
  );
}

function Refused({ matches }: { matches: Matches }): VNode {
  const refusals = usePoll<{ refusals: RefusalView[] }>('/broker/refusals', POLL_MS).data?.refusals;
  const none = 'Nothing has been refused. If a device cannot connect, the reason appears here.';
  return (
    <Card title="Refused" note={refusals?.length === 0 ? none : ''}>
      <Table
        rows={refusals?.filter(({ client_id, user, address }) => matches(client_id, user, address))}
        first={FIRST_REFUSALS}
        columns={[
          ['Client', (refusal) => refusal.client_id || '(no id)', 'mono'],
          ['Login', (refusal) => refusal.user ?? 'anonymous'],
          ['Address', (refusal) => refusal.address],
          ['Why', why],
          ['Times', (refusal) => formatNumber(refusal.count), 'number'],
          ['Last', (refusal) => formatTime(refusal.last_at), 'number'],
        ]}
      />
    </Card>
  );
}

function Away({ matches }: { matches: Matches }): VNode | null {
  const { data, refresh } = usePoll<{ sessions: SessionView[] }>('/broker/sessions', POLL_MS);
  const away = data?.sessions.filter(({ connected, client_id, user }) => !connected && matches(client_id, user)) ?? [];
  if (away.length === 0) return null;
  const forget = ({ client_id, backlog }: SessionView): void =>
    confirm({
      title: `Forget ${client_id}?`,
      detail: `Its subscriptions and all that waits for it, now ${plural(backlog, 'message')}, are discarded.`,
      label: 'Forget',
      run: () => admin('DELETE', `/broker/sessions/${encodeURIComponent(client_id)}?if_away=true`).finally(refresh),
    });
  return (
    <Card title="Away" note="The broker keeps messages for these until they return.">
      <Table
        rows={away}
        rowKey={({ client_id }) => client_id}
        first={FIRST_ROWS}
        columns={[
          ['Client', (session) => session.client_id, 'mono'],
          ['Subscribed to', (session) => filters(session.subscriptions), 'mono'],
          ['Waiting', (session) => formatNumber(session.backlog), 'number'],
          ['', (session) => <Button onClick={() => forget(session)}>Forget</Button>, 'number'],
        ]}
      />
    </Card>
  );
}

export function DevicesPage({ status }: PageProps): VNode {
  const { data, error, refresh } = usePoll<{ users: UserView[] }>('/broker/users', 5000);
  const [dialog, setDialog] = useState<'add' | 'import' | UserView>();
  const [search, setSearch] = useState('');
  if (error?.status === 404) {
    return (
      <Page title="Devices">
        <div class="card">
          <Empty icon="devices" title="The built-in broker is off">
            <p>
              To let devices connect straight to this gateway, add this to the <a href={link('config')}>config</a>:
            </p>
            <Snippet text={'broker:\n  listen: 0.0.0.0:1883'} />
          </Empty>
        </div>
      </Page>
    );
  }

  if (!data) return <Unloaded title="Devices" error={error} />;

  const matches: Matches = (...texts) => texts.join('\n').toLowerCase().includes(search.trim().toLowerCase());
  const revoke = ({ name, version }: UserView): void =>
    confirm({
      title: `Revoke ${name}?`,
      detail: 'Devices that use this login are disconnected at once.',
      label: 'Revoke',
      run: () => admin('DELETE', `/broker/users/${encodeURIComponent(name)}${queryOf({ version })}`).finally(refresh),
    });
  const loginActions = (user: UserView): VNode => (
    <div class="actions">
      <Button onClick={() => setDialog(user)}>Change</Button>
      <Button onClick={() => revoke(user)}>Revoke</Button>
    </div>
  );
  const denied: Column<UserView>[] = data.users.some(({ deny }) => deny.length > 0)
    ? [['May never use', ({ deny }) => deny.join(', '), 'mono']]
    : [];
  const dialogProps = { refresh, onClose: () => setDialog(undefined) };
  const add = (
    <Button kind="primary" icon="plus" onClick={() => setDialog('add')}>
      Add a login
    </Button>
  );
  return (
    <Page title="Devices" note={`The broker listens on ${status.listeners.mqtt ?? 'no plain MQTT port'}`} actions={add}>
      <Input label="Find" placeholder="A login, client id or address" value={search} onInput={setSearch} />
      <Card
        title="Logins"
        note={data.users.length === 0 ? 'None yet. Give each device its own, limited to its topics.' : ''}
        actions={<Button onClick={() => setDialog('import')}>Import from Mosquitto</Button>}
      >
        <Table
          rows={data.users.filter(({ name }) => matches(name))}
          rowKey={({ name }) => name}
          first={FIRST_ROWS}
          columns={[
            ['Name', (user) => <strong>{user.name}</strong>],
            ['May publish', (user) => filters(user.publish), 'mono'],
            ['May subscribe', (user) => filters(user.subscribe), 'mono'],
            ...denied,
            ['', loginActions, 'number'],
          ]}
        />
      </Card>
      <Refused matches={matches} />
      <Connected matches={matches} />
      <Away matches={matches} />
      {typeof dialog === 'object' && <EditLoginDialog user={dialog} {...dialogProps} />}
      {dialog === 'add' && <AddLoginDialog {...dialogProps} />}
      {dialog === 'import' && <ImportLoginsDialog {...dialogProps} />}
    </Page>
  );
}
