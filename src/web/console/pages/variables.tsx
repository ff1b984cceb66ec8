import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Variable, VariablesReply } from '../../../features/variables/schemas.ts';
import { admin } from '../api.ts';
import { usePoll } from '../hooks.ts';
import { Badge, Button, Input } from '../ui/controls.tsx';
import { confirm, Dialog, openDialog } from '../ui/dialog.tsx';
import { Notice, Table } from '../ui/layout.tsx';
import { toast } from '../ui/toasts.tsx';
import { explainNextLogin } from './login.tsx';

const pathOf = (name: string): string => `/variables/${encodeURIComponent(name)}`;

async function cutOffBy(name: string, value?: string): Promise<string | undefined> {
  const { warnings } = await admin<{ warnings: string[] }>('POST', `${pathOf(name)}/validate`, { value });
  return warnings.length > 0 ? `This will cut off this console: ${warnings.join('; and ')}.` : undefined;
}

/** No value removes it. */
async function change(name: string, version: string, value: string | undefined, cutsOff: boolean): Promise<void> {
  const path = `${pathOf(name)}?version=${version}`;
  await (value === undefined ? admin('DELETE', path) : admin('PUT', path, { value }));
  if (cutsOff) explainNextLogin('A variable was changed. Log in with the admin key that holds now.');
}

function shownValue({ source, used, value }: Variable): VNode {
  if (source === 'default') return <Badge>Not set: the config's default holds</Badge>;
  if (value !== undefined) return <code>{value}</code>;
  return <Badge>{used ? 'Secret' : 'Hidden, and not in use'}</Badge>;
}

interface ValueProps {
  known: Variable | undefined;
  refresh(): Promise<void>;
  onClose(): void;
}

function ValueDialog({ known, refresh, onClose }: ValueProps): VNode {
  const [name, setName] = useState(known?.name ?? '');
  const [value, setValue] = useState(known?.value ?? '');
  const [warned, setWarned] = useState<{ name: string; value: string; text: string }>();
  const warning = warned?.name === name && warned.value === value ? warned.text : undefined;
  async function run(): Promise<void> {
    const text = warning ? undefined : await cutOffBy(name.trim(), value);
    if (text) return setWarned({ name, value, text });
    await change(name.trim(), known?.version ?? 'unset', value, warning !== undefined).finally(refresh);
    toast(`${name.trim()} is set`);
    onClose();
  }
  return (
    <Dialog
      title={known ? `Set ${name}` : 'Add a variable'}
      action={{
        label: warning ? 'Save anyway' : 'Save and apply',
        run,
        danger: warning !== undefined,
        staysOpen: true,
      }}
      onClose={onClose}
    >
      {!known && <Input label="Name" placeholder="SITE" value={name} onInput={setName} mono required autofocus />}
      <Input
        label="Value"
        hint="It stays on this box. A secret is not shown again."
        value={value}
        onInput={setValue}
        mono
        required={known?.source === 'file' && known.value === undefined}
        autofocus={known !== undefined}
      />
      {warning && <Notice tone="bad">{warning}</Notice>}
    </Dialog>
  );
}

function VariablesDialog({ onClose }: { onClose(): void }): VNode {
  const { data, error, refresh } = usePoll<VariablesReply>('/variables', 5000);
  const edit = (known?: Variable): void =>
    openDialog((close) => <ValueDialog known={known} refresh={refresh} onClose={close} />);
  async function remove({ name, version }: Variable): Promise<void> {
    const warning = await cutOffBy(name);
    confirm({
      title: `Remove ${name}?`,
      detail: `Its value cannot be brought back. ${warning ?? ''}`,
      label: 'Remove',
      run: () => change(name, version, undefined, warning !== undefined).finally(refresh),
    });
  }
  const actions = (variable: Variable): VNode =>
    variable.source === 'environment' ? (
      <small>From the environment</small>
    ) : (
      <div class="actions">
        <Button label={`Set ${variable.name}`} onClick={() => edit(variable)}>
          Set
        </Button>
        {variable.source === 'file' && (
          <Button label={`Remove ${variable.name}`} onClick={() => remove(variable)}>
            Remove
          </Button>
        )}
      </div>
    );
  return (
    <Dialog wide title="Variables" onClose={onClose}>
      <p>
        This box fills these into its config wherever that says <code>$&#123;NAME&#125;</code>. So many boxes can share
        one config, and keep their own names and passwords.
      </p>
      {!data && !error && <p class="muted">Loading…</p>}
      {error && <Notice tone="bad">{error.message}</Notice>}
      {data?.problems.map(({ line, message }) => (
        <Notice key={line} tone="bad">{`${data.file}:${line}: ${message}`}</Notice>
      ))}
      <Table
        rows={data?.variables}
        rowKey={({ name }) => name}
        columns={[
          ['Name', ({ name }) => <strong>{name}</strong>],
          ['Value', shownValue],
          ['', actions, 'number'],
        ]}
      />
      <footer class="actions">
        <Button icon="plus" onClick={() => edit()}>
          Add a variable
        </Button>
      </footer>
    </Dialog>
  );
}

export function VariablesButton(): VNode {
  return <Button onClick={() => openDialog((close) => <VariablesDialog onClose={close} />)}>Variables</Button>;
}
