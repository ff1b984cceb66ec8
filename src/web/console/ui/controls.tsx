import type { ComponentChildren, VNode } from 'preact';
import { useId, useRef, useState } from 'preact/hooks';
import { Icon, type IconName } from './icon.tsx';
import { toast } from './toasts.tsx';

export type Tone = 'good' | 'warn' | 'bad' | 'plain';

interface ButtonProps {
  children: ComponentChildren;
  /** Without it, the button submits its form. A promise keeps it disabled, and a rejection is shown. */
  onClick?: () => unknown;
  icon?: IconName;
  kind?: 'primary' | 'danger' | 'quiet';
  disabled?: boolean;
  label?: string;
}

export function Button({ children, onClick, icon, kind, disabled, label }: ButtonProps): VNode {
  const [busy, setBusy] = useState(false);
  async function run(): Promise<void> {
    const work = onClick?.();
    if (!(work instanceof Promise)) return;
    setBusy(true);
    await work.catch((error: Error) => toast(error.message, 'bad'));
    setBusy(false);
  }
  return (
    <button
      type={onClick ? 'button' : 'submit'}
      class={`button ${kind ?? ''}`}
      disabled={disabled || busy}
      aria-label={label}
      title={label}
      onClick={run}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export function IconButton(
  props: Pick<ButtonProps, 'onClick' | 'disabled'> & { icon: IconName; label: string },
): VNode {
  return (
    <Button kind="quiet" {...props}>
      {null}
    </Button>
  );
}

export function Download({ href, children }: { href: string; children: string }): VNode {
  return (
    <a class="button" href={href} download>
      <Icon name="download" />
      {children}
    </a>
  );
}

export function Badge({ tone = 'plain', children }: { tone?: Tone; children: ComponentChildren }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

interface InputProps {
  label: string;
  value: string;
  onInput(value: string): void;
  hint?: string;
  placeholder?: string;
  type?: 'password';
  /** Makes it a text area. */
  rows?: number;
  mono?: boolean;
  required?: boolean;
  autofocus?: boolean;
}

export function Input({ label, hint, onInput, mono, type, rows, ...rest }: InputProps): VNode {
  const id = useId();
  const shared = {
    ...rest,
    id,
    class: mono ? 'mono' : undefined,
    spellcheck: false,
    autocapitalize: 'off' as const,
    'aria-describedby': hint && `${id}-hint`,
    onInput: (event: Event) => onInput((event.target as HTMLInputElement).value),
  };
  const line = type ? <input {...shared} type="password" autocomplete="current-password" /> : <input {...shared} />;
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {rows ? <textarea {...shared} rows={rows} /> : line}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

interface ChoiceProps<Value> {
  label: string;
  value: Value;
  options: readonly (readonly [Value, string])[];
  onChange(value: Value): void;
}

export function Select<Value>({ label, value, options, onChange }: ChoiceProps<Value>): VNode {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select id={id} onChange={(event) => onChange(options[event.currentTarget.selectedIndex]?.[0] as Value)}>
        {options.map(([option, text]) => (
          <option key={option} selected={option === value}>
            {text}
          </option>
        ))}
      </select>
    </div>
  );
}

export function Segments<Value>({ label, value, options, onChange }: ChoiceProps<Value>): VNode {
  return (
    <fieldset class="segments" aria-label={label}>
      {options.map(([option, text]) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {text}
        </button>
      ))}
    </fieldset>
  );
}

/** Text to paste somewhere else. */
export function Snippet({ text }: { text: string }): VNode {
  const block = useRef<HTMLPreElement>(null);
  const [copied, setCopied] = useState<string>();
  function copy(): void {
    // The Clipboard API is missing over plain HTTP, which is how a box on a LAN is usually reached.
    getSelection()?.selectAllChildren(block.current as HTMLPreElement);
    if (document.execCommand('copy')) setCopied(text);
  }
  return (
    <div class="snippet">
      <pre ref={block}>{text}</pre>
      <IconButton
        icon={copied === text ? 'check' : 'copy'}
        label={copied === text ? 'Copied' : 'Copy'}
        onClick={copy}
      />
    </div>
  );
}
