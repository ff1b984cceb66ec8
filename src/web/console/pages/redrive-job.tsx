import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { RedriveProgress, RedriveResult } from '../../../features/admin/shapes.ts';
import { admin, queryOf } from '../api.ts';
import { formatNumber, formatTime, plural } from '../format.ts';
import { usePoll } from '../hooks.ts';
import { Button } from '../ui/controls.tsx';
import { Notice, Progress } from '../ui/layout.tsx';

const PATH = '/dlq/redrive-job';

/** Outlives the page. */
let dismissedId: string | undefined;

export function describeRedrive({ redriven, failed, errors }: RedriveResult): string {
  const again = failed > 0 ? `; ${formatNumber(failed)} not delivered` : '';
  return `Delivered ${plural(redriven, 'message')}${again}${errors[0] ? `: ${errors[0].error}` : ''}`;
}

interface RedriveJob {
  running: boolean;
  start(filter: object): Promise<void>;
  view: VNode | undefined;
}

/** The gateway's one redrive job, whoever started it. */
export function useRedriveJob(onEnd: () => unknown): RedriveJob {
  const [seen, setSeen] = useState<RedriveProgress>();
  const running = seen?.state === 'running';
  const { data, refresh } = usePoll<{ job: RedriveProgress | null }>(PATH, running ? 500 : 3000);
  const [dismissed, setDismissed] = useState(dismissedId);
  dismissedId = dismissed;
  const [stoppedId, setStoppedId] = useState<string>();
  useEffect(() => {
    // The gateway forgets a job only by restarting.
    setSeen((last) => data?.job ?? (data && last?.state === 'running' ? { ...last, state: 'cancelled' } : last));
  }, [data]);
  useEffect(() => void (seen && onEnd()), [seen?.id, running]);

  async function stop(id: string): Promise<void> {
    await admin('DELETE', PATH + queryOf({ id })).finally(refresh);
    setStoppedId(id);
  }

  function view(job: RedriveProgress): VNode {
    const { id, state, total, redriven, failed, finished_at } = job;
    if (state === 'running') {
      const next = stoppedId === id ? 'It stops after those that are on their way.' : 'It goes on if you leave.';
      const text = `Redriving: ${formatNumber(redriven + failed)} of ${formatNumber(total)}. ${next}`;
      return (
        <div class="card">
          <Progress label="Redrive" text={text} fraction={(redriven + failed) / (total || 1)} />
          <div class="actions">
            <Button disabled={stoppedId === id} onClick={() => stop(id)}>
              Stop
            </Button>
          </div>
        </div>
      );
    }
    const text = finished_at
      ? `The redrive ${state === 'done' ? 'ended' : 'was stopped'} on ${formatTime(finished_at)}. ${describeRedrive(job)}`
      : 'A restart ended the redrive. What it had not sent is still here.';
    const dismiss = <Button onClick={() => setDismissed(id)}>Dismiss</Button>;
    return (
      <Notice tone={state === 'done' && failed === 0 ? 'good' : 'warn'} actions={dismiss}>
        {text}
      </Notice>
    );
  }

  return {
    running,
    start: (filter) =>
      admin<{ job: RedriveProgress }>('POST', PATH, filter)
        .finally(refresh)
        .then(({ job }) => setSeen((last) => (last?.id === job.id ? last : job))),
    view: seen && seen.id !== dismissed ? view(seen) : undefined,
  };
}
