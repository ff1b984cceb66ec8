import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { ConfigReply, Validation } from '../../../features/admin/shapes.ts';
import { type ApiError, admin } from '../api.ts';
import { formatTime } from '../format.ts';
import { useAnswer, usePoll, useWindowEvent } from '../hooks.ts';
import { Button } from '../ui/controls.tsx';
import { Dialog } from '../ui/dialog.tsx';
import { Notice, Page } from '../ui/layout.tsx';
import { toast } from '../ui/toasts.tsx';
import { Difference, Editor } from './config-editor.tsx';
import type { PageProps } from './page.ts';

interface Draft {
  text: string;
  /** The hash of the config that the edit started from. */
  base: string;
}

/** Outlives the page, so that a look at another one costs no edit. */
let keptDraft: Draft | undefined;

/** A text area ends every line with LF, whatever it was given. */
const asEdited = (text = ''): string => text.replaceAll('\r\n', '\n');

export function ConfigPage({ status, refreshStatus }: PageProps): VNode {
  const { data: config, refresh } = usePoll<ConfigReply>('/config');
  const [draft, setDraft] = useState(keptDraft);
  const [dialog, setDialog] = useState<'apply' | 'rollback'>();
  const checked = useAnswer<Validation>('/config/validate', draft?.text);
  keptDraft = draft;
  useEffect(refresh, [status.config.hash]);
  useWindowEvent('beforeunload', (event) => draft && event.preventDefault());
  if (!config) return <Page title="Config" />;

  const running = asEdited(config.text);
  const previous = config.previous_text;
  const outdated = draft && draft.base !== config.hash;
  const problems = checked.data?.problems ?? (checked.error ? [checked.error] : []);
  const edit = (text: string): void =>
    setDraft(text === running ? undefined : { text, base: draft?.base ?? config.hash });

  async function change(method: string, path: string, done: string, text?: string): Promise<void> {
    await admin(method, path, text).catch((error: ApiError) => {
      throw error.problems.length > 0 ? new Error(error.problems.map(({ message }) => message).join('\n')) : error;
    });
    setDraft(undefined);
    refresh();
    refreshStatus();
    toast(done);
  }

  // The base is the config that the dialog compares with, so nothing is overwritten unseen.
  const apply = (text: string): Promise<void> =>
    change(
      'PUT',
      `/config?base=${config.hash}`,
      'Applied',
      running === config.text ? text : text.replaceAll('\n', '\r\n'),
    );
  const rollBack = (): Promise<void> => change('POST', '/config/rollback', 'Rolled back');
  const close = (): void => setDialog(undefined);

  const actions = (
    <>
      {draft ? (
        <Button onClick={() => setDraft(undefined)}>Discard</Button>
      ) : (
        <Button disabled={previous === undefined} onClick={() => setDialog('rollback')}>
          Roll back
        </Button>
      )}
      <Button
        kind="primary"
        disabled={!draft || !checked.current || !checked.data?.valid}
        onClick={() => setDialog('apply')}
      >
        Review and apply
      </Button>
    </>
  );
  const note = `${config.file} · ${config.hash.slice(0, 8)} · applied ${formatTime(config.applied_at)}`;
  return (
    <Page fill title="Config" note={note} actions={actions}>
      {outdated && (
        <Notice tone="warn">
          The running config has changed since you began. Applying this would undo that change.
        </Notice>
      )}
      <Editor text={draft?.text ?? running} problems={problems} onInput={edit} />
      {/__secret_/.test(running) && <small>Secrets are masked. Leave a placeholder as it is to keep its secret.</small>}
      {dialog === 'apply' && (
        <Dialog
          wide
          title="Apply these changes?"
          action={{ label: 'Apply', run: () => apply(draft?.text ?? running) }}
          onClose={close}
        >
          <Difference from={running} to={draft?.text ?? running} />
        </Dialog>
      )}
      {dialog === 'rollback' && (
        <Dialog
          wide
          title="Go back to the previous config?"
          action={{ label: 'Roll back', run: rollBack }}
          onClose={close}
        >
          <Difference from={running} to={asEdited(previous)} />
        </Dialog>
      )}
    </Page>
  );
}
