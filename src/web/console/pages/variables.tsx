import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Variable, VariablesReply } from '../../../features/variables/schemas.ts';
import { admin } from '../api.ts';
import { usePoll } from '../hooks.ts';
import { Badge, Button, Input } from '../ui/controls.tsx';
import { Dialog, useConfirm } from '../ui/dialog.tsx';
import { Notice, Table } from '../ui/layout.tsx';
import { toast } from '../ui/toasts.tsx';

const pathOf = (name: string): string => `/variables/${encodeURIComponent(name)}`;

function shownValue({ source, used, value }: Variable): VNode {
  if (source === 'default') return <Badge>Not set: the config's default holds</Badge>;
  if (value !== undefined) return <code>{value}</code>;
  return <Badge>{used ? 'Secret' : 'Hidden, and not in use'}</Badge>;
}

function ValueDialog({ known, onClose }: { known: Variable | undefined; onClose(): void }): VNode {
  const [name, setName] = useState(known?.name ?? '');
  const [value, setValue] = useState(known?.value ?? '');
  async function run(): Promise<void> {
    await admin('PUT', pathOf(name.trim()), { value });
    toast(`${name.trim()} is set`);
  }
  return (
    <Dialog
      title={known ? `Set ${name}` : 'Add a variable'}
      action={{ label: 'Save and apply', run }}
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
    </Dialog>
  );
}

function VariablesDialog({ onClose }: { onClose(): void }): VNode {
  const { data, error, refresh } = usePoll<VariablesReply>('/variables');
  const [editing, setEditing] = useState<{ known?: Variable }>();
  const [confirmation, confirm] = useConfirm();
  const remove = ({ name }: Variable): void =>
    confirm({
      title: `Remove ${name}?`,
      detail: 'Its value cannot be brought back.',
      label: 'Remove',
      run: () => admin('DELETE', pathOf(name)).then(refresh),
    });
  const actions = (variable: Variable): VNode =>
    variable.source === 'environment' ? (
      <small>From the environment</small>
    ) : (
      <div class="actions">
        <Button label={`Set ${variable.name}`} onClick={() => setEditing({ known: variable })}>
          Set
        </Button>
        {variable.source === 'file' && (
          <Button label={`Remove ${variable.name}`} onClick={() => remove(variable)}>
            Remove
          </Button>
        )}
      </div>
    );
  function endEditing(): void {
    setEditing(undefined);
    refresh();
  }
  return (
    <>
      <Dialog wide title="Variables" onClose={onClose}>
        <p>
          This box fills these into its config wherever that says <code>$&#123;NAME&#125;</code>. So many boxes can
          share one config, and keep their own names and passwords.
        </p>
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
          <Button icon="plus" onClick={() => setEditing({})}>
            Add a variable
          </Button>
        </footer>
      </Dialog>
      {editing && <ValueDialog known={editing.known} onClose={endEditing} />}
      {confirmation}
    </>
  );
}

export function VariablesButton(): VNode {
  const [open, setOpen] = useState(false);
  return (
    <>
      <Button onClick={() => setOpen(true)}>Variables</Button>
      {open && <VariablesDialog onClose={() => setOpen(false)} />}
    </>
  );
}
