import type { VNode } from 'preact';
import type { RestoreAccepted, RestoreOutcome } from '../../../app/maintenance-schemas.ts';
import { ADMIN, type ApiError, admin, afterRestart, upload } from '../api.ts';
import { formatTime } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Transfer, useTransfer } from '../transfer.ts';
import { Download, FileButton } from '../ui/controls.tsx';
import { confirm } from '../ui/dialog.tsx';
import { Card, Notice, Progress } from '../ui/layout.tsx';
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

const transfer = new Transfer();

async function restore(file: File): Promise<void> {
  const { id } = await upload<RestoreAccepted>(`${ADMIN}/restore`, file, (sent) => transfer.sent(sent, file.size));
  transfer.value = { step: { text: 'Restarting from the backup…' } };
  explainNextLogin('The backup is restored. Log in with the admin key of the gateway that it came from.');
  try {
    await afterRestart(async () => (await admin<LastRestore>('GET', '/restore')).last?.id === id);
  } catch (error) {
    if ((error as ApiError).status === 401) return;
    explainNextLogin(undefined);
    throw error;
  }
  explainNextLogin(undefined);
}

export function Backup(): VNode {
  const { data, refresh } = usePoll<LastRestore>('/restore', 5000);
  const { step, failure } = useTransfer(transfer, data?.last?.id);

  const ask = (file: File): void =>
    confirm({
      title: `Restore ${file.name}?`,
      detail:
        "It replaces this gateway's config, logins, boards and stored messages, and restarts it. The admin key and " +
        "the console's address become those in the backup, so have that key at hand.",
      label: 'Restore',
      run: async () => void transfer.run(file, data?.last?.id, () => restore(file).finally(refresh)),
    });

  return (
    <Card title="Backup">
      <p>
        One file with the config, keys, logins, boards, stored messages and history. It holds secrets, so keep it
        private.
      </p>
      <div class="row">
        <Download href={`${ADMIN}/backup`}>Download backup</Download>
        <FileButton disabled={step !== undefined} onFile={ask}>
          Restore a backup
        </FileButton>
      </div>
      {step && <Progress label="Restore" {...step} />}
      {failure && <Notice tone="bad">{failure}</Notice>}
      {!step && !failure && data?.last && <Outcome outcome={data.last} />}
    </Card>
  );
}
