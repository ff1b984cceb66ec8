import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { ImportResult } from '../../../broker/shapes.ts';
import { admin } from '../api.ts';
import { plural, sentence } from '../format.ts';
import { FileButton, Input } from '../ui/controls.tsx';
import { Dialog } from '../ui/dialog.tsx';
import { Notice } from '../ui/layout.tsx';

/** Two of these fit in what the gateway takes. */
const MAX_FILE_BYTES = 3 << 20;

async function readText(file: File): Promise<string> {
  if (file.size > MAX_FILE_BYTES) throw new Error(`${file.name} is larger than 3 MiB`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file.name} is not UTF-8 text; save it with the encoding UTF-8`);
  }
}

function Imported({ result: { imported, skipped, notes }, onClose }: { result: ImportResult; onClose(): void }): VNode {
  return (
    <Dialog title={`Imported ${plural(imported.length, 'login')}`} onClose={onClose}>
      {imported.length > 0 && <p>Their devices can connect with the passwords that they have.</p>}
      {skipped.length > 0 && (
        <Notice tone="warn">{`These were here already, and stay as they are: ${skipped.join(', ')}`}</Notice>
      )}
      {notes.length > 0 && <Notice tone="warn">{notes.map(sentence).join('\n')}</Notice>}
    </Dialog>
  );
}

export function ImportLoginsDialog({ refresh, onClose }: { refresh(): Promise<void>; onClose(): void }): VNode {
  const [text, setText] = useState('');
  const [acl, setAcl] = useState('');
  const [result, setResult] = useState<ImportResult>();
  if (result) return <Imported result={result} onClose={onClose} />;

  async function run(): Promise<void> {
    setResult(await admin<ImportResult>('POST', '/broker/users/import', { text, acl: acl.trim() ? acl : undefined }));
    await refresh();
  }
  return (
    <Dialog title="Import from Mosquitto" action={{ label: 'Import', run, staysOpen: true }} onClose={onClose}>
      <Input
        label="Password file"
        mono
        rows={4}
        hint="Made by mosquitto_passwd."
        value={text}
        onInput={setText}
        required
        autofocus
      />
      <FileButton onFile={(file) => readText(file).then(setText)}>Choose the password file</FileButton>
      <Input
        label="ACL file"
        mono
        rows={4}
        hint="Without it, each login may use every topic."
        value={acl}
        onInput={setAcl}
      />
      <FileButton onFile={(file) => readText(file).then(setAcl)}>Choose the ACL file</FileButton>
    </Dialog>
  );
}
