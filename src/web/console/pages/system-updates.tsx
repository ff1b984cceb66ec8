import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { describeRelease, describeUpdate, isUnderWay } from '../../../features/updates/progress.ts';
import { sendBundle } from '../../../features/updates/send-bundle.ts';
import type { Slot, Update, UpdateState } from '../../../features/updates/shapes.ts';
import { type ApiError, admin } from '../api.ts';
import { formatTime } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Transfer, useTransfer } from '../transfer.ts';
import { Button, FileButton, Snippet } from '../ui/controls.tsx';
import { confirm } from '../ui/dialog.tsx';
import { Card, Facts, Notice, Progress } from '../ui/layout.tsx';

const RESTART_NOTE =
  'The gateway keeps working until the box restarts. If the new system fails, the box goes back by itself.';

/** No answer, or that of a proxy or a gateway that is restarting. */
const AWAY = [0, 502, 503, 504];

const transfer = new Transfer();

function describeSlot({ name, release }: Slot): string {
  return `${release ? describeRelease(release) : 'Empty'} · slot ${name}`;
}

function Warnings({ log = [] }: { log: string[] | undefined }): VNode | null {
  if (log.length === 0) return null;
  return (
    <details>
      <summary>The last warnings</summary>
      <Snippet text={log.join('\n')} />
    </details>
  );
}

function Outcome({ update }: { update: Update }): VNode {
  return (
    <>
      <Notice tone={update.cause ? 'warn' : 'good'}>{`${formatTime(update.at)} · ${describeUpdate(update)}`}</Notice>
      <Warnings log={update.log} />
    </>
  );
}

function UpdateCard({ state, refresh }: { state: UpdateState; refresh(): Promise<void> }): VNode {
  const { running, idle, update, upload } = state;
  const { step, failure } = useTransfer(transfer, update?.id);

  const install = (id: string, allow_older: boolean): Promise<unknown> =>
    admin('POST', `/update/uploads/${id}/install`, { allow_older }).finally(refresh);

  async function send(file: File): Promise<void> {
    const { id } = await sendBundle(file, {
      call: admin,
      isRefusal: (error) => !AWAY.includes((error as ApiError).status),
      onProgress: ({ received, bytes }) => transfer.sent(received, bytes),
    });
    await install(id, false);
  }

  function ask(file: File): void {
    confirm({
      title: `Install ${file.name}?`,
      detail: RESTART_NOTE,
      label: 'Install',
      run: async () => void transfer.run(file, update?.id, () => send(file)),
    });
  }

  function activity(): VNode | undefined {
    if (step) return <Progress label="Update" {...step} />;
    if (failure) return <Notice tone="bad">{failure}</Notice>;
    if (!update) return undefined;
    if (update.cause || update.stage === 'confirmed') return <Outcome update={update} />;
    return <Progress label="Update" text={describeUpdate(update)} fraction={update.percent && update.percent / 100} />;
  }

  const isBusy = step !== undefined || isUnderWay(update);
  const older = !isBusy && update?.older && upload?.received === upload?.bytes && upload;
  const actions = (
    <>
      {older && <Button onClick={() => install(older.id, true)}>Install the older system</Button>}
      <FileButton accept=".raucb" disabled={isBusy} onFile={ask}>
        Install an update
      </FileButton>
    </>
  );
  return (
    <Card title="System updates" actions={actions}>
      <Facts
        facts={[
          ['Running', describeSlot(running)],
          ['Idle', describeSlot(idle)],
        ]}
      />
      {activity()}
    </Card>
  );
}

/** Shows nothing anywhere but on the appliance image. */
export function SystemUpdates(): VNode | null {
  const [isOffered, setOffered] = useState(true);
  const { data: state, error, refresh } = usePoll<UpdateState>('/update', isOffered ? 2000 : undefined);
  useEffect(() => setOffered((was) => was && error?.status !== 404), [error]);
  if (!state) return null;
  const crash = state.last_crash;
  return (
    <div class="columns">
      <UpdateCard state={state} refresh={refresh} />
      {crash && (
        <Card title="Last sudden stop">
          <p>{`On ${formatTime(crash.noticed_at)} the box started after ${crash.cause}.`}</p>
          <Warnings log={crash.log} />
        </Card>
      )}
    </div>
  );
}
