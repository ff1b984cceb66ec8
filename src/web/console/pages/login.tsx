import type { VNode } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { LoginReply } from '../../../features/console/shapes.ts';
import { API, type ApiError, call } from '../api.ts';
import { randomHex } from '../format.ts';
import { link } from '../route.ts';
import { Button, Input, Snippet } from '../ui/controls.tsx';
import { Dialog } from '../ui/dialog.tsx';
import { Notice } from '../ui/layout.tsx';

let reason: string | undefined;

/** For an action that may end this login, so that the login page can say why it has appeared. */
export function explainNextLogin(text: string | undefined): void {
  reason = text;
}

interface LoginProps {
  /** From a one-time link. */
  code: string | undefined;
  onLogin(adminKey: string | undefined): Promise<void>;
}

export function LoginPage({ code, onLogin }: LoginProps): VNode {
  const [secret, setSecret] = useState('');
  const [error, setError] = useState<string>();
  const [busy, setBusy] = useState(false);
  const [attempt] = useState(() => randomHex(16));
  const [why] = useState(reason);
  const form = useRef<HTMLFormElement>(null);
  // A browser heeds `autofocus` only once for each document.
  useLayoutEffect(() => form.current?.querySelector('input')?.focus(), []);
  useEffect(() => explainNextLogin(undefined), []);
  const logIn = async (secret: string): Promise<void> =>
    onLogin((await call<LoginReply>('POST', `${API}/session`, { secret, attempt })).admin_key);

  useEffect(() => {
    if (!code) return;
    location.replace(link('live'));
    logIn(code).catch(({ status, message }: ApiError) =>
      setError(status === 401 ? 'That link has been used or has expired. Log in with the admin key.' : message),
    );
  }, [code]);

  function submit(event: Event): void {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    setError(undefined);
    logIn(secret)
      .catch((failure: Error) => setError(failure.message))
      .finally(() => setBusy(false));
  }

  return (
    <main class="login">
      <form ref={form} class="card stack" onSubmit={submit}>
        <img src="console/icon.svg" alt="" />
        <h1>Log in to edgebridge</h1>
        {why && <Notice tone="good">{why}</Notice>}
        <Input label="Admin key or one-time code" type="password" value={secret} onInput={setSecret} required />
        {error && <Notice tone="bad">{error}</Notice>}
        <Button kind="primary" disabled={busy}>
          Log in
        </Button>
        <p class="muted">
          On the SD-card image, the code is in <code>edgebridge-report.txt</code> on the card, which also says how to
          reset a lost key. Elsewhere the key is <code>http.admin_api_key</code> in bridge.yaml, or else in{' '}
          <code>admin.key</code> in <code>./state</code> or <code>/var/lib/edgebridge</code>.
        </p>
      </form>
    </main>
  );
}

export function SaveKeyDialog({ adminKey, onClose }: { adminKey: string; onClose(): void }): VNode {
  return (
    <Dialog title="Save your admin key" onClose={onClose}>
      <p>The code worked only this once. You will need this key to log in again, and it is not shown a second time.</p>
      <Snippet text={adminKey} />
    </Dialog>
  );
}
