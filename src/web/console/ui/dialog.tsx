import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Button, IconButton } from './controls.tsx';
import { Notice } from './layout.tsx';
import { toast } from './toasts.tsx';

interface DialogProps {
  title: string;
  onClose(): void;
  children: ComponentChildren;
  /** The dialog closes when `run` succeeds, unless it `staysOpen` to give way to another. It shows why `run` failed. */
  action?: { label: string; run(): Promise<unknown>; danger?: boolean; disabled?: boolean; staysOpen?: boolean };
  wide?: boolean;
}

export function Dialog({ title, onClose, children, action, wide }: DialogProps): VNode {
  const element = useRef<HTMLDialogElement>(null);
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<string>();
  useLayoutEffect(() => {
    const dialog = element.current as HTMLDialogElement;
    dialog.showModal();
    // Closing the element, rather than just removing it, returns the focus to where it was.
    return () => dialog.close();
  }, []);
  const close = (): void => element.current?.close();

  // The second half of the double click that opened it must not take the focus from its first field.
  const pressed = useRef(false);
  function onMouseDown(event: MouseEvent): void {
    if (event.detail > 1 && !pressed.current) event.preventDefault();
    else pressed.current = true;
  }

  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    if (!action || action.disabled || busy) return;
    setBusy(true);
    setError(undefined);
    // On a slow link the dialog may have been closed by the time that the answer comes.
    await action
      .run()
      .then(action.staysOpen ? undefined : close, ({ message }: Error) =>
        element.current?.open ? setError(message) : toast(message, 'bad'),
      );
    setBusy(false);
  }

  return (
    <dialog
      ref={element}
      class={wide ? 'wide' : undefined}
      aria-label={title}
      onMouseDown={onMouseDown}
      onClose={() => element.current && onClose()}
    >
      <form class="stack" onSubmit={submit}>
        <header class="heading">
          <h2>{title}</h2>
          <IconButton icon="close" label="Close" onClick={close} />
        </header>
        {children}
        {error && <Notice tone="bad">{error}</Notice>}
        {action && (
          <footer class="actions">
            <Button onClick={close}>{busy ? 'Close' : 'Cancel'}</Button>
            <Button kind={action.danger ? 'danger' : 'primary'} disabled={busy || action.disabled}>
              {action.label}
            </Button>
          </footer>
        )}
      </form>
    </dialog>
  );
}

export interface Question {
  title: string;
  detail: ComponentChildren;
  label: string;
  run(): Promise<unknown>;
}

/** For actions that cannot be undone. Render the first result, and call the second to ask. */
export function useConfirm(): [VNode | undefined, (question: Question) => void] {
  const [question, setQuestion] = useState<Question>();
  const dialog = question && (
    <Dialog title={question.title} action={{ ...question, danger: true }} onClose={() => setQuestion(undefined)}>
      <p>{question.detail}</p>
    </Dialog>
  );
  return [dialog, setQuestion];
}
