import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { deviceInstructions } from '../../../broker/instructions.ts';
import type { AddedUser, ImportResult } from '../../../broker/shapes.ts';
import { admin } from '../api.ts';
import { plural } from '../format.ts';
import { Input, Segments, Snippet } from '../ui/controls.tsx';
import { Dialog } from '../ui/dialog.tsx';
import { Facts, Notice } from '../ui/layout.tsx';
import { toast } from '../ui/toasts.tsx';

interface Props {
  refresh(): void;
  onClose(): void;
}

const lines = (text: string): string[] =>
  text
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);

function SettingsDialog({ user, onClose }: { user: AddedUser; onClose(): void }): VNode {
  const instructions = deviceInstructions(user);
  const [shown, setShown] = useState(0);
  const { settings } = user;
  return (
    <Dialog wide title={`Settings for ${user.name}`} onClose={onClose}>
      <p>The password is not shown again.</p>
      <Facts
        facts={[
          ['Host', settings?.host],
          ['Port', settings?.port],
          ['TLS port', settings?.tls_port],
          ['User', user.name],
          ['Password', <code key="password">{user.password}</code>],
        ]}
      />
      {settings?.loopback_only && (
        <Notice tone="warn">
          Only this machine can reach the broker. For other devices, set <code>broker.listen</code> to{' '}
          <code>0.0.0.0:{settings.port ?? 1883}</code>.
        </Notice>
      )}
      <Segments
        label="Device"
        value={shown}
        options={instructions.map(({ title }, at) => [at, title])}
        onChange={setShown}
      />
      {instructions[shown] && <Snippet text={instructions[shown].text} />}
    </Dialog>
  );
}

export function AddLoginDialog({ refresh, onClose }: Props): VNode {
  const [name, setName] = useState('');
  const [publish, setPublish] = useState('#');
  // Until it is edited, a login may read what it may publish and no more.
  const [subscribe = publish, setSubscribe] = useState<string>();
  const added = useRef<AddedUser | undefined>(undefined);
  const [settingsOf, showSettings] = useState<AddedUser>();
  if (settingsOf) return <SettingsDialog user={settingsOf} onClose={onClose} />;

  async function run(): Promise<void> {
    const user = { name: name.trim(), publish: lines(publish), subscribe: lines(subscribe) };
    added.current = await admin<AddedUser>('POST', '/broker/users', user);
    refresh();
  }

  const hint = 'One MQTT filter a line, such as tele/pump/#. A lone # allows all but queues, which need $queue/NAME.';
  const next = (): void => (added.current ? showSettings(added.current) : onClose());
  return (
    <Dialog title="Add a login" action={{ label: 'Add', run }} onClose={next}>
      <Input label="Name" placeholder="greenhouse-probe" value={name} onInput={setName} required autofocus />
      <Input label="May publish to" mono rows={2} hint={hint} value={publish} onInput={setPublish} />
      <Input label="May subscribe to" mono rows={2} value={subscribe} onInput={setSubscribe} />
    </Dialog>
  );
}

export function ImportLoginsDialog({ refresh, onClose }: Props): VNode {
  const [text, setText] = useState('');
  async function run(): Promise<void> {
    const { imported, skipped } = await admin<ImportResult>('POST', '/broker/users/import', { text });
    toast(
      `Imported ${plural(imported.length, 'login')}${skipped.length > 0 ? `; ${skipped.length} already existed` : ''}`,
    );
    refresh();
  }
  const hint = 'Paste a file made by mosquitto_passwd. Devices keep their passwords, and may use every topic.';
  return (
    <Dialog title="Import from Mosquitto" action={{ label: 'Import', run }} onClose={onClose}>
      <Input label="Password file" mono rows={6} hint={hint} value={text} onInput={setText} required autofocus />
    </Dialog>
  );
}
