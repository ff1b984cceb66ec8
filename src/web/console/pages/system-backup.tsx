import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { RestoreAccepted, RestoreOutcome } from '../../../app/maintenance-schemas.ts';
import { formatBytes } from '../../../core/display.ts';
import { ADMIN, type ApiError, admin, afterRestart, upload } from '../api.ts';
import { formatTime } from '../format.ts';
import { usePoll, useWindowEvent } from '../hooks.ts';
import { Download, FileButton } from '../ui/controls.tsx';
import { useConfirm } from '../ui/dialog.tsx';
import { Card, Notice, Progress } from '../ui/layout.tsx';
import { toast } from '../ui/toasts.tsx';
import { explainNextLogin } from './login.tsx';

type LastRestore = { last: RestoreOutcome | null };

function Outcome({ outcome }: { outcome: RestoreOutcome }): VNode {
  const { state, created_at, finished_at, error, missing } = outcome;
  const what = `the backup of ${formatTime(created_at)}`;
  const lines =
    state === 'failed'
      ? [`The gateway could not start from ${what}, and runs as before: ${error}`]
      : [
          `Restored ${what}, on ${formatTime(finished_at)}.`,
          ...missing.map((path) => `Its config needs ${path}, which is neither in it nor on this box.`),
        ];
  return <Notice tone={state === 'failed' ? 'bad' : missing.length > 0 ? 'warn' : 'good'}>{lines.join('\n')}</Notice>;
}

export function Backup(): VNode {
  const { data, refresh } = usePoll<LastRestore>('/restore');
  const [step, setStep] = useState<{ text: string; fraction?: number }>();
  const [failure, setFailure] = useState<string>();
  // Empty once the user has gone to another page.
  const card = useRef<HTMLDivElement>(null);
  const [confirmation, confirm] = useConfirm();
  useWindowEvent('beforeunload', (event) => step?.fraction !== undefined && event.preventDefault());

  async function restore(file: File): Promise<void> {
    const sending = (sent: number): void =>
      setStep({ text: `Sending ${formatBytes(sent)} of ${formatBytes(file.size)}`, fraction: sent / (file.size || 1) });
    setFailure(undefined);
    sending(0);
    try {
      const { id } = await upload<RestoreAccepted>(`${ADMIN}/restore`, file, sending);
      setStep({ text: 'Restarting from the backup…' });
      explainNextLogin('The backup is restored. Log in with the admin key of the gateway that it came from.');
      await afterRestart(async () => (await admin<LastRestore>('GET', '/restore')).last?.id === id);
      explainNextLogin(undefined);
    } catch (error) {
      const { message } = error as ApiError;
      if (card.current) setFailure(message);
      else toast(message, 'bad');
    }
    setStep(undefined);
    refresh();
  }

  const ask = (file: File): void =>
    confirm({
      title: `Restore ${file.name}?`,
      detail:
        "It replaces this gateway's config, logins, boards and stored messages, and restarts it. The admin key and " +
        "the console's address become those in the backup, so have that key at hand.",
      label: 'Restore',
      run: async () => void restore(file),
    });

  return (
    <Card title="Backup">
      <p>
        One file with the config, keys, logins, boards, stored messages and history. It holds secrets, so keep it
        private.
      </p>
      <div ref={card} class="row">
        <Download href={`${ADMIN}/backup`}>Download backup</Download>
        <FileButton disabled={step !== undefined} onFile={ask}>
          Restore a backup
        </FileButton>
      </div>
      {step && <Progress label="Restore" {...step} />}
      {failure && <Notice tone="bad">{failure}</Notice>}
      {!step && !failure && data?.last && <Outcome outcome={data.last} />}
      {confirmation}
    </Card>
  );
}
