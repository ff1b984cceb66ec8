import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { deviceInstructions } from '../../../broker/instructions.ts';
import type { AddedUser, TopicRules, UserView } from '../../../broker/shapes.ts';
import { admin } from '../api.ts';
import { Input, Segments, Select, Snippet } from '../ui/controls.tsx';
import { Dialog } from '../ui/dialog.tsx';
import { Facts, Notice } from '../ui/layout.tsx';

interface Props {
  refresh(): Promise<void>;
  onClose(): void;
}

/** As typed. Until `subscribe` is edited, a login may read what it may publish and no more. */
interface Rules {
  publish: string;
  subscribe?: string | undefined;
  deny: string;
}

const PRESETS = [
  ['#', 'All topics'],
  ['%u/#', 'Its own'],
  ['+/%u/#', 'For Tasmota'],
] as const;

const PASSWORD_CHOICES = [
  ['keep', 'Keep it'],
  ['generate', 'Make a new one'],
  ['type', 'Type a new one'],
] as const;

const lines = (text: string): string[] =>
  text
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);

const unshown = (name: string): string =>
  `The password of ${name} came after its dialog was closed. Press Change to make another.`;

function asLists({ publish, subscribe = publish, deny }: Rules): TopicRules {
  return { publish: lines(publish), subscribe: lines(subscribe), deny: lines(deny) };
}

function SettingsDialog({ user, onClose }: { user: AddedUser; onClose(): void }): VNode {
  const instructions = deviceInstructions(user);
  const [shown, setShown] = useState(0);
  const { settings } = user;
  return (
    <Dialog wide title={`Settings for ${user.name}`} onClose={onClose}>
      <p>
        {user.password
          ? 'The password is not shown again.'
          : "Saved. Below, put the login's password in place of PASSWORD."}
      </p>
      <Facts
        facts={[
          ['Host', settings?.host],
          ['Port', settings?.port],
          ['TLS port', settings?.tls_port],
          ['User', user.name],
          ['Password', user.password && <code key="password">{user.password}</code>],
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

function RuleFields({ rules, onChange }: { rules: Rules; onChange(rules: Rules): void }): VNode {
  const { publish, subscribe = publish, deny } = rules;
  const hint =
    "One MQTT filter a line. %u stands for the login's name and %c for the client id. A lone # allows all but queues, which need $queue/NAME.";
  const set = (name: keyof Rules) => (text: string) => onChange({ ...rules, [name]: text });
  const choose = (filter: string): void => onChange({ publish: filter, deny });
  return (
    <>
      <Segments label="Topics" value={subscribe === publish ? publish : ''} options={PRESETS} onChange={choose} />
      <Input label="May publish to" mono rows={2} hint={hint} value={publish} onInput={set('publish')} />
      <Input label="May subscribe to" mono rows={2} value={subscribe} onInput={set('subscribe')} />
      <Input label="May never use" mono rows={1} value={deny} onInput={set('deny')} />
    </>
  );
}

export function AddLoginDialog({ refresh, onClose }: Props): VNode {
  const [name, setName] = useState('');
  const [rules, setRules] = useState<Rules>({ publish: '#', deny: '' });
  const [added, setAdded] = useState<AddedUser>();
  if (added) return <SettingsDialog user={added} onClose={onClose} />;

  async function run(): Promise<void> {
    setAdded(
      await admin<AddedUser>('POST', '/broker/users', { name: name.trim(), ...asLists(rules) }).finally(refresh),
    );
  }
  const late = unshown(name.trim());
  return (
    <Dialog title="Add a login" action={{ label: 'Add', run, late, staysOpen: true }} onClose={onClose}>
      <Input label="Name" placeholder="greenhouse-probe" value={name} onInput={setName} required autofocus />
      <RuleFields rules={rules} onChange={setRules} />
    </Dialog>
  );
}

/** `user` is the login as it was when the dialog was asked for. */
export function EditLoginDialog({ user, refresh, onClose }: Props & { user: UserView }): VNode {
  const [publish = '', subscribe, deny = ''] = [user.publish, user.subscribe, user.deny].map((list) => list.join('\n'));
  const [rules, setRules] = useState<Rules>({ publish, subscribe, deny });
  const [choice, setChoice] = useState<(typeof PASSWORD_CHOICES)[number][0]>('keep');
  const [password, setPassword] = useState('');
  const [changed, setChanged] = useState<AddedUser>();
  if (changed) return <SettingsDialog user={changed} onClose={onClose} />;

  async function run(): Promise<void> {
    const passwords = { keep: {}, generate: { generate_password: true }, type: { password } };
    const body = { version: user.version, ...asLists(rules), ...passwords[choice] };
    setChanged(await admin<AddedUser>('PUT', `/broker/users/${encodeURIComponent(user.name)}`, body).finally(refresh));
  }
  const late = choice === 'generate' ? unshown(user.name) : undefined;
  return (
    <Dialog title={`Change ${user.name}`} action={{ label: 'Save', run, late, staysOpen: true }} onClose={onClose}>
      <RuleFields rules={rules} onChange={setRules} />
      <Select label="Password" value={choice} options={PASSWORD_CHOICES} onChange={setChoice} />
      {choice === 'type' && (
        <Input label="New password" type="password" isNew required value={password} onInput={setPassword} />
      )}
      {choice !== 'keep' && <Notice tone="warn">Its devices are disconnected until they have the new password.</Notice>}
    </Dialog>
  );
}
