import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { ConfigReply, Validation } from '../../../features/admin/shapes.ts';
import { ApiError, admin, queryOf } from '../api.ts';
import { useAnswer, usePoll } from '../hooks.ts';
import { Dialog } from '../ui/dialog.tsx';
import { Notice } from '../ui/layout.tsx';
import { asEdited, Difference } from './config-editor.tsx';
import { explainNextLogin } from './login.tsx';

export interface ReviewProps {
  /** The config that the change is compared with. The change is refused if the gateway has moved on from it. */
  config: ConfigReply;
  onDone(): Promise<void>;
  onClose(): void;
}

interface Change {
  title: string;
  label: string;
  to: string;
  verdict: { data?: Validation | undefined; error?: ApiError | undefined };
  send(seen: Record<string, string | undefined>): Promise<unknown>;
}

function HandEdit({ config: { file, text, hand_edit } }: Pick<ReviewProps, 'config'>): VNode {
  return (
    <>
      <Notice tone="warn">{`This overwrites an edit of ${file} that was refused.`}</Notice>
      {hand_edit?.text !== undefined && (
        <details>
          <summary>That edit</summary>
          <Difference from={asEdited(text)} to={asEdited(hand_edit.text)} />
        </details>
      )}
    </>
  );
}

function Review({ config, onDone, onClose, title, label, to, verdict, send }: ReviewProps & Change): VNode {
  const { valid, problems = [], warnings = [] } = verdict.data ?? {};

  async function run(): Promise<void> {
    await send({ base: config.hash, over: config.hand_edit?.hash }).catch((error: ApiError) => {
      if (error.status === 409)
        throw new ApiError(409, `${error.message}. Nothing was changed: close this and look again.`);
      throw error.problems.length > 0 ? new Error(error.problems.map(({ message }) => message).join('\n')) : error;
    });
    if (warnings.length > 0) explainNextLogin('The config was changed. Log in with its admin key.');
    await onDone();
  }

  const cutsOff = warnings.length > 0;
  const action = { label: cutsOff ? `${label} anyway` : label, run, danger: cutsOff, disabled: !valid };
  return (
    <Dialog wide title={title} action={action} onClose={onClose}>
      {cutsOff && <Notice tone="bad">{`This will cut off this console: ${warnings.join('; and ')}.`}</Notice>}
      {config.hand_edit && <HandEdit config={config} />}
      <Difference from={asEdited(config.text)} to={asEdited(to)} />
      {(verdict.error ? [verdict.error] : problems).map(({ message }) => (
        <Notice key={message} tone="bad">
          {message}
        </Notice>
      ))}
      {!verdict.data && !verdict.error && <small role="status">Checking…</small>}
    </Dialog>
  );
}

export function ApplyDialog(props: ReviewProps & { text: string }): VNode {
  const [{ config, text }] = useState(props);
  const verdict = useAnswer<Validation>('/config/validate', text, 0);
  const saved = config.text.includes('\r\n') ? asEdited(text).replaceAll('\n', '\r\n') : text;
  const send: Change['send'] = (seen) => admin('PUT', `/config${queryOf(seen)}`, saved);
  return <Review {...props} {...{ config, verdict, send }} title="Apply these changes?" label="Apply" to={text} />;
}

export function RollBackDialog(props: ReviewProps): VNode {
  const [{ config }] = useState(props);
  const verdict = usePoll<Validation>('/config/rollback');
  const send: Change['send'] = (seen) =>
    admin('POST', `/config/rollback${queryOf({ ...seen, to: config.previous_hash })}`);
  return (
    <Review
      {...props}
      {...{ config, verdict, send }}
      title="Go back to the previous config?"
      label="Roll back"
      to={config.previous_text ?? ''}
    />
  );
}
