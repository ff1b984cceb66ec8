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
  /** Quick clicks each count, as for zooming. */
  repeats?: boolean;
}

export function Button({ children, onClick, icon, kind, disabled, label, repeats }: ButtonProps): VNode {
  const [busy, setBusy] = useState(false);
  async function run(event: MouseEvent): Promise<void> {
    if (disabled || busy) return event.preventDefault();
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
      // With `disabled`, someone who uses the keyboard would lose their place.
      aria-disabled={disabled || busy}
      data-repeats={repeats}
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
  props: Pick<ButtonProps, 'onClick' | 'disabled' | 'repeats'> & { icon: IconName; label: string },
): VNode {
  return (
    <Button kind="quiet" {...props}>
      {null}
    </Button>
  );
}

interface FileButtonProps {
  children: string;
  onFile(file: File): unknown;
  accept?: string;
  disabled?: boolean;
}

export function FileButton({ children, onFile, accept, disabled }: FileButtonProps): VNode {
  const picker = useRef<HTMLInputElement>(null);
  async function picked(input: HTMLInputElement): Promise<void> {
    const file = input.files?.[0];
    // Otherwise the same file could not be picked again.
    input.value = '';
    if (file) await onFile(file);
  }
  return (
    <>
      <input
        ref={picker}
        hidden
        type="file"
        accept={accept}
        onChange={(event) => picked(event.currentTarget).catch((error: Error) => toast(error.message, 'bad'))}
      />
      <Button disabled={disabled} onClick={() => picker.current?.click()}>
        {children}
      </Button>
    </>
  );
}

interface DownloadProps {
  href: string;
  children: string;
  /** Of the file, if the gateway gives it none. */
  name?: string;
  onStart?(): void;
}

export function Download({ href, children, name = '', onStart }: DownloadProps): VNode {
  return (
    <a class="button" href={href} download={name} onClick={onStart}>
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
  type?: 'password' | 'datetime-local';
  /** For a password that is being chosen, which a browser must not fill with the admin key. */
  isNew?: boolean;
  /** Makes it a text area. */
  rows?: number;
  mono?: boolean;
  required?: boolean;
  autofocus?: boolean;
}

export function Input({ label, hint, onInput, mono, type, isNew, rows, ...rest }: InputProps): VNode {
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
  const line =
    type === 'password' ? (
      <input {...shared} type="password" autocomplete={isNew ? 'new-password' : 'current-password'} />
    ) : type ? (
      <input {...shared} type="datetime-local" />
    ) : (
      <input {...shared} />
    );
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
