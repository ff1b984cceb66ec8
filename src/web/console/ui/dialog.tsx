import { type ComponentChildren, Fragment, type VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Shared, useShared } from '../shared.ts';
import { Button, IconButton } from './controls.tsx';
import { Notice } from './layout.tsx';
import { Toasts, toast } from './toasts.tsx';

interface Action {
  label: string;
  /** The dialog closes when it succeeds, and shows why it failed. */
  run(): Promise<unknown>;
  danger?: boolean;
  disabled?: boolean;
  /** To give way to another dialog. */
  staysOpen?: boolean;
  /** What to say if it succeeds after the dialog was closed, as it may on a slow link. */
  late?: string | undefined;
}

interface DialogProps {
  title: string;
  onClose(): void;
  children: ComponentChildren;
  action?: Action;
  wide?: boolean;
}

function withAncestors(element: Element | null): Element[] {
  return element ? [element, ...withAncestors(element.parentElement)] : [];
}

export function Dialog({ title, onClose, children, action, wide }: DialogProps): VNode {
  const element = useRef<HTMLDialogElement>(null);
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<string>();
  useLayoutEffect(() => {
    const dialog = element.current as HTMLDialogElement;
    const opener = withAncestors(document.activeElement);
    dialog.showModal();
    return () => {
      // Closing the element, rather than just removing it, returns the focus to where it was.
      dialog.close();
      // If that has gone, as with a deleted row, the keyboard goes on from what was around it.
      const around = opener.find(({ isConnected }) => isConnected);
      if (around === opener[0] || !(around instanceof HTMLElement)) return;
      around.tabIndex = -1;
      around.focus({ preventScroll: true });
    };
  }, []);
  const close = (): void => element.current?.close();
  // Enter in the first field of a long form would otherwise seem to do nothing.
  useLayoutEffect(() => {
    if (error) element.current?.scrollTo(0, element.current.scrollHeight);
  }, [error]);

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
    const isOpen = (): boolean => element.current?.open === true;
    try {
      await action.run();
      if (!isOpen() && action.late) toast(action.late, 'bad');
      if (!action.staysOpen) close();
    } catch (failure) {
      const { message } = failure as Error;
      if (isOpen()) setError(message);
      else toast(message, 'bad');
    }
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
            <small class="waiting" role="status">
              {busy && 'Waiting…'}
            </small>
            <Button onClick={close}>{busy ? 'Close' : 'Cancel'}</Button>
            <Button kind={action.danger ? 'danger' : 'primary'} disabled={busy || action.disabled}>
              {action.label}
            </Button>
          </footer>
        )}
      </form>
      <Toasts />
    </dialog>
  );
}

type View = (onClose: () => void) => VNode;

const opened = new Shared<{ key: number; view: View }[]>([]);
let lastKey = 0;

/** Shows a dialog that stays when what opened it leaves the page, as after a restart or another tab's change. */
export function openDialog(view: View): void {
  opened.value = [...opened.value, { key: ++lastKey, view }];
}

/** What `openDialog` has opened since this was mounted. */
export function Dialogs(): VNode {
  const [earlier] = useState(lastKey);
  const close = (key: number): void => {
    opened.value = opened.value.filter((other) => other.key > earlier && other.key !== key);
  };
  return (
    <>
      {useShared(opened).map(
        ({ key, view }) => key > earlier && <Fragment key={key}>{view(() => close(key))}</Fragment>,
      )}
    </>
  );
}

interface Question {
  title: string;
  detail: ComponentChildren;
  label: string;
  run(): Promise<unknown>;
}

/** For actions that cannot be undone. */
export function confirm({ title, detail, label, run }: Question): void {
  openDialog((onClose) => (
    <Dialog title={title} action={{ label, run, danger: true }} onClose={onClose}>
      <p>{detail}</p>
    </Dialog>
  ));
}
