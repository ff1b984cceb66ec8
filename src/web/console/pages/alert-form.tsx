import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Status, Validation } from '../../../features/admin/shapes.ts';
import type { AlertAmendment } from '../../../features/alert-access.ts';
import type { RuleView } from '../../../features/alerts/shapes.ts';
import { admin, queryOf } from '../api.ts';
import { plotValue } from '../data/payload.ts';
import { usePoll } from '../hooks.ts';
import { Button, Input, Select } from '../ui/controls.tsx';
import { Dialog, openDialog } from '../ui/dialog.tsx';
import { toast } from '../ui/toasts.tsx';
import { numberIn } from './control-fields.tsx';

const KINDS = [
  ['above', 'The value is above'],
  ['below', 'The value is below'],
  ['equals', 'The value is'],
  ['silent_for', 'The sensor is silent'],
  ['gateway', 'The gateway has trouble'],
] as const;

const SPANS = [
  ['10s', '10 seconds'],
  ['1m', '1 minute'],
  ['5m', '5 minutes'],
  ['10m', '10 minutes'],
  ['30m', '30 minutes'],
  ['1h', '1 hour'],
  ['6h', '6 hours'],
  ['1d', '1 day'],
] as const;

const PLACES = [
  ['', 'Only the console and its boards'],
  ['ntfy', 'ntfy'],
  ['telegram', 'Telegram'],
  ['slack', 'Slack'],
  ['email', 'Email'],
  ['webhook', 'A webhook, as JSON'],
] as const;

/** Before the id of an alert whose destinations are chosen. */
const SAME_AS = '=';
const TEXT = '{$.message}';

type Answers = Readonly<Record<string, string | undefined>>;

interface Suggestion {
  subject: string;
  field: string;
  value: unknown;
}

/**
 * It is validated first, since a refused config would mark the gateway as unwell. What `check` finds still holds when
 * the change is applied, since that names the config from before it.
 */
export async function amendAlerts(amendment: AlertAmendment, check?: () => Promise<void>): Promise<void> {
  const { base, text } = await admin<{ base: string; text: string }>('POST', '/config/amend', amendment);
  await check?.();
  const [problem] = (await admin<Validation>('POST', '/config/validate', text)).problems;
  if (problem) throw new Error(problem.message.replace(/^alerts\[\d+\]\.?:? ?/, ''));
  await admin('PUT', `/config${queryOf({ base })}`, text);
}

function destinationOf({ place, url, token, chat, email }: Answers, via: string | undefined): unknown {
  switch (place) {
    case 'ntfy':
      return { webhook: url, body: TEXT };
    case 'slack':
      return { webhook: url, body: { text: TEXT } };
    case 'telegram':
      return { webhook: `https://api.telegram.org/bot${token}/sendMessage`, body: { chat_id: chat, text: TEXT } };
    case 'email':
      return { email, via };
    default:
      return place === 'webhook' ? { webhook: url } : undefined;
  }
}

function testOf({ kind = '', topic, field, limit = '', clear = '', lasting }: Answers): Record<string, unknown> {
  if (kind === 'gateway') return { gateway: 'any', for: lasting };
  const watched = { topic, field: field === '$' ? undefined : field };
  if (kind === 'silent_for') return { ...watched, silent_for: lasting ?? 'auto' };
  if (kind === 'equals') return { ...watched, equals: limit, for: lasting };
  const clear_at = clear === '' ? undefined : (numberIn(clear) ?? clear);
  return { ...watched, [kind]: numberIn(limit) ?? limit, clear_at, for: lasting };
}

function firstAnswers({ subject, field, value }: Suggestion): Answers {
  const isState = value !== undefined && plotValue(value) === undefined;
  const words = [subject.split('/').at(-1), field].join(' ').match(/[\p{L}\p{N}]+/gu) ?? [];
  const test = isState ? { kind: 'equals', limit: String(value) } : { kind: 'above', lasting: '10m' };
  return { id: words.join('-').toLowerCase(), topic: subject, field, ...test };
}

export function AlertDialog({ suggestion, onClose }: { suggestion: Suggestion; onClose(): void }): VNode {
  const [typed, setTyped] = useState(firstAnswers(suggestion));
  const rules = usePoll<{ rules: RuleView[] }>('/alerts/rules').data?.rules ?? [];
  const status = usePoll<Status>('/status').data;
  const mailServers = (status?.parts ?? []).filter(({ transport, id }) => transport === 'email' && !/[:~]/.test(id));
  const { kind, place = '' } = typed;
  const needsServer = place === 'email' && mailServers.length === 0;

  const bound = (name: string): { value: string; onInput(text: string): void } => ({
    value: typed[name] ?? '',
    onInput: (text) => setTyped({ ...typed, [name]: text }),
  });
  const choice = (label: string, name: string, options: readonly (readonly [string, string])[]): VNode => (
    <Select label={label} value={bound(name).value} options={options} onChange={bound(name).onInput} />
  );

  async function run(): Promise<void> {
    const answers: Answers = Object.fromEntries(
      Object.entries(typed).map(([name, text]) => [name, text?.trim() || undefined]),
    );
    const { id = '', repeat, message, server, username, from } = answers;
    const to = destinationOf(answers, mailServers.length > 1 ? mailServers[0]?.id : undefined);
    await amendAlerts({
      alert: { id: id.replace(/\s+/g, '-'), ...testOf(answers), repeat, message, to },
      to_as: place.startsWith(SAME_AS) ? place.slice(1) : undefined,
      remotes: needsServer
        ? { mail: { url: server, username, password: typed.password || undefined, from } }
        : undefined,
    });
    toast('The alert is on. Send a test from the Alerts page');
  }

  const used = new Map(rules.flatMap(({ id, to }) => (to.length > 0 ? [[to.join(', '), id] as const] : [])));
  const places = [...PLACES, ...[...used].map(([to, id]) => [SAME_AS + id, `As ${id} does: ${to}`] as const)];
  const isLimit = kind === 'above' || kind === 'below';
  return (
    <Dialog title="New alert" action={{ label: 'Add alert', run, disabled: !status }} onClose={onClose}>
      <div class="row">
        <Input label="Name" {...bound('id')} required />
        {choice('When', 'kind', KINDS)}
      </div>
      {kind !== 'gateway' && (
        <div class="row">
          <Input label="Topic" mono hint="+ stands for any one level" {...bound('topic')} required />
          <Input label="Field" mono hint="$ is the whole payload" {...bound('field')} />
        </div>
      )}
      {(isLimit || kind === 'equals') && (
        <div class="row">
          <Input label={isLimit ? 'Limit' : 'Value'} {...bound('limit')} required autofocus />
          {isLimit && <Input label="Clears at" placeholder="The limit" {...bound('clear')} />}
        </div>
      )}
      <div class="row">
        {choice('For', 'lasting', [['', kind === 'silent_for' ? 'Three missed reports' : 'Any time at all'], ...SPANS])}
        {choice('Remind every', 'repeat', [['', 'Never'], ...SPANS.slice(2)])}
      </div>
      <Input label="Message" placeholder="Optional, such as: {subject} is at {value}" {...bound('message')} />
      {choice('Tell', 'place', places)}
      {['ntfy', 'slack', 'webhook'].includes(place) && (
        <Input
          label="URL"
          mono
          placeholder={place === 'ntfy' ? 'https://ntfy.sh/YOUR-TOPIC' : 'https://'}
          {...bound('url')}
          required
        />
      )}
      {place === 'telegram' && (
        <div class="row">
          <Input label="Bot token" mono {...bound('token')} required />
          <Input label="Chat id" mono {...bound('chat')} required />
        </div>
      )}
      {place === 'email' && <Input label="Email address" {...bound('email')} required />}
      {needsServer && (
        <>
          <div class="row">
            <Input label="Mail server" mono placeholder="smtp://HOST:587" {...bound('server')} required />
            <Input label="From" placeholder="The username" {...bound('from')} />
          </div>
          <div class="row">
            <Input label="Username" {...bound('username')} />
            <Input label="Password" type="password" isNew {...bound('password')} />
          </div>
        </>
      )}
    </Dialog>
  );
}

/** Beside a chart: makes an alert on its series. */
export function AlertButton(suggestion: Suggestion): VNode {
  return (
    <Button
      icon="alerts"
      onClick={() => openDialog((close) => <AlertDialog suggestion={suggestion} onClose={close} />)}
    >
      Alert
    </Button>
  );
}
