import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { ConfigReply, ShownProblem, Validation } from '../../../features/admin/shapes.ts';
import { CLASH_START, merge } from '../data/merge.ts';
import { formatTime } from '../format.ts';
import { refreshAll, useAnswer, usePoll } from '../hooks.ts';
import { Button } from '../ui/controls.tsx';
import { Dialog } from '../ui/dialog.tsx';
import { Notice, Page, Unloaded } from '../ui/layout.tsx';
import { toast } from '../ui/toasts.tsx';
import { asEdited, Difference, Editor } from './config-editor.tsx';
import { ApplyDialog, RollBackDialog } from './config-review.tsx';
import type { PageProps } from './page.ts';
import { VariablesButton } from './variables.tsx';

interface Draft {
  text: string;
  /** The config that the edit started from. */
  base: ConfigReply;
}

interface Edits {
  draft?: Draft | undefined;
  discarded?: Draft | undefined;
}

/** Outlives the page, so that a look at another one, or a new login, costs no edit. */
let kept: Edits = {};
addEventListener('beforeunload', (event) => kept.draft && event.preventDefault());

function clashesIn(text = ''): ShownProblem[] {
  const message = 'both you and the newer config changed this; keep one version, and delete the three marks';
  return text.split('\n').flatMap((line, index) => (line === CLASH_START ? { line: index + 1, message } : []));
}

function ConfigEditor({ config, refresh }: { config: ConfigReply; refresh(): Promise<void> }): VNode {
  const [edits, setEdits] = useState(kept);
  const [dialog, setDialog] = useState<'apply' | 'rollback' | 'merge' | 'restore'>();
  const running = asEdited(config.text);
  // An Apply whose answer was lost leaves a draft that is running already.
  const draft = edits.draft?.text === running ? undefined : edits.draft;
  const { discarded } = edits;
  kept = { draft, discarded };

  useEffect(() => setEdits(kept), [running]);

  const outdated = draft !== undefined && draft.base.hash !== config.hash;
  const clashes = clashesIn(draft?.text);
  const checked = useAnswer<Validation>('/config/validate', outdated || clashes.length > 0 ? undefined : draft?.text);
  const problems = checked.data?.problems ?? (checked.error ? [checked.error] : clashes);
  const edit = (text: string): void => setEdits({ draft: { text, base: draft?.base ?? config } });
  const handEdit = config.hand_edit?.text;

  const review = (done: string): Parameters<typeof RollBackDialog>[0] => ({
    config,
    async onDone() {
      // Until then the editor would go back to the old text.
      await refresh();
      // On a slow link, more may have been typed since.
      if (kept.draft === draft) kept = {};
      setEdits(kept);
      toast(done);
    },
    onClose() {
      setDialog(undefined);
      void refresh();
    },
  });
  const actions = (
    <>
      <VariablesButton />
      {draft ? (
        <Button onClick={() => setEdits({ discarded: draft })}>Discard</Button>
      ) : (
        <Button disabled={config.previous_text === undefined} onClick={() => setDialog('rollback')}>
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
  const handEditActions = !draft && (
    <>
      {handEdit !== undefined && <Button onClick={() => edit(asEdited(handEdit))}>Open that edit</Button>}
      <Button onClick={() => setDialog('restore')}>Undo that edit</Button>
    </>
  );
  const note = `${config.file} · ${config.hash.slice(0, 8)} · applied ${formatTime(config.applied_at)}`;
  return (
    <Page fill title="Config" note={note} actions={actions}>
      {outdated && (
        <Notice tone="warn" actions={<Button onClick={() => setDialog('merge')}>See what changed</Button>}>
          The running config has changed since you began. Bring that change into your edit before you apply it.
        </Notice>
      )}
      {discarded && (
        <Notice tone="plain" actions={<Button onClick={() => setEdits({ draft: discarded })}>Undo</Button>}>
          Your edit was discarded.
        </Notice>
      )}
      {config.hand_edit && (
        <Notice tone="warn" actions={handEditActions}>
          {`The file on the box has an edit that is not running.${draft ? '' : ' Below is the config that runs.'}`}
        </Notice>
      )}
      <Editor text={draft?.text ?? running} problems={problems} onInput={edit} />
      {running.includes('__secret_') && (
        <small>Secrets are masked. Leave a placeholder as it is to keep its secret.</small>
      )}
      {dialog === 'apply' && <ApplyDialog {...review('Applied')} text={draft?.text ?? running} />}
      {dialog === 'restore' && <ApplyDialog {...review('The file holds the running config again')} text={running} />}
      {dialog === 'rollback' && <RollBackDialog {...review('Rolled back')} />}
      {dialog === 'merge' && draft && (
        <MergeDialog
          {...{ draft, config }}
          onMerged={(merged) => setEdits({ draft: merged })}
          onClose={() => setDialog(undefined)}
        />
      )}
    </Page>
  );
}

interface MergeProps {
  draft: Draft;
  config: ConfigReply;
  onMerged(draft: Draft): void;
  onClose(): void;
}

function MergeDialog(props: MergeProps): VNode {
  const [{ draft, config }] = useState(props);
  const [from, to] = [asEdited(draft.base.text), asEdited(config.text)];
  async function run(): Promise<void> {
    props.onMerged({ text: merge(from, draft.text, to), base: config });
    props.onClose();
  }
  return (
    <Dialog wide title="Changed since you began" action={{ label: 'Bring into my edit', run }} onClose={props.onClose}>
      <Difference from={from} to={to} />
    </Dialog>
  );
}

export function ConfigPage({ status, refreshStatus }: PageProps): VNode {
  const { hash, previous_hash, refusal } = status.config;
  const {
    data: config,
    error,
    refresh,
  } = usePoll<ConfigReply>('/config', undefined, `${hash} ${previous_hash} ${refusal?.at}`);
  if (!config) return <Unloaded title="Config" error={error} />;
  return <ConfigEditor config={config} refresh={() => refreshAll({ refresh }, { refresh: refreshStatus })} />;
}
