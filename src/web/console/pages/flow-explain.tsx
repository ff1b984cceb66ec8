import type { VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import type { RouteExplanation } from '../../../pipeline/explain.ts';
import type { StepExplanation } from '../../../pipeline/steps/trace.ts';
import { payloadSource } from '../data/payload.ts';
import { plural } from '../format.ts';
import { useAnswer } from '../hooks.ts';
import { Input, Select } from '../ui/controls.tsx';
import { Card, Notice } from '../ui/layout.tsx';
import type { PageProps } from './page.ts';

const MAX_RULES = 100;
const HEADER_LINE = /^\s*([^:=\s]+)\s*[:=]\s*(.*?)\s*$/;

const nameOf = ({ flow, route_id }: RouteExplanation): string =>
  flow ? `Flow ${flow.number}, from ${flow.from}` : route_id;

/** Undefined if a line is no header. */
function parseHeaders(text: string): Record<string, string> | undefined {
  const lines = text.split('\n').filter((line) => line.trim());
  const pairs = lines.map((line) => HEADER_LINE.exec(line)?.slice(1));
  return pairs.every((pair) => pair !== undefined) ? Object.fromEntries(pairs) : undefined;
}

function StepVerdict({ step: { type, summary, count, messages, remark, problem } }: { step: StepExplanation }): VNode {
  return (
    <li>
      <strong>{type}</strong> <code>{summary}</code>
      {messages.length > 0 && (
        <pre>{messages.map((one) => `${one.subject} ${one.encoding ? 'base64:' : ''}${one.payload}`).join('\n')}</pre>
      )}
      {count > messages.length && (
        <p class="muted">{`And ${count - messages.length} more, which are not followed here.`}</p>
      )}
      {problem && <Notice tone="bad">{problem}</Notice>}
      {remark && <p class="muted">{`(${remark})`}</p>}
    </li>
  );
}

function RouteVerdict({ route }: { route: RouteExplanation }): VNode {
  const { after, reason, steps = [], rules } = route;
  return (
    <div class="verdict">
      <p>
        <strong>{nameOf(route)}</strong>
        {after && `, once it is ${after.subject}`}: {reason}
      </p>
      {steps.length > 0 && (
        <ol aria-label="Steps">
          {steps.map((step) => (
            <StepVerdict key={step.step} step={step} />
          ))}
        </ol>
      )}
      {rules.length > 0 && (
        <ol class="muted">
          {rules.slice(0, MAX_RULES).map(({ rule, binding_id, reason: why }) => (
            <li key={rule}>{`${binding_id}: ${why}`}</li>
          ))}
        </ol>
      )}
    </div>
  );
}

/** First where it goes, then how it gets there, and last the routes that pass it by. */
function Answer({ routes }: { routes: RouteExplanation[] }): VNode {
  const deliveries = new Map(
    routes.flatMap((route) => route.deliveries).map((one) => [`${one.sender_id} ${one.address} ${one.problem}`, one]),
  );
  const missed = routes.filter(({ received }) => !received);
  return (
    <div class="verdict">
      {deliveries.size === 0 && <Notice tone="plain">No sender would get it.</Notice>}
      {[...deliveries].map(([key, { sender_id, label = sender_id, address, problem }]) => (
        <Notice key={key} tone={problem ? 'bad' : 'good'}>
          Goes to <strong>{label}</strong>{' '}
          {problem
            ? `and is rejected: ${problem}`
            : address && !label.endsWith(` ${address}`) && <code>{address}</code>}
        </Notice>
      ))}
      {routes.map((route, index) => route.received && <RouteVerdict key={index} route={route} />)}
      {missed.length > 0 && (
        <details>
          <summary>{`Not taken by ${plural(missed.length, 'route')}`}</summary>
          {missed.map((route) => (
            <RouteVerdict key={route.route_id} route={route} />
          ))}
        </details>
      )}
    </div>
  );
}

interface ExplainerProps extends Pick<PageProps, 'status' | 'store'> {
  onAnswer(routes: RouteExplanation[] | undefined): void;
}

export function Explainer({ status, store, onAnswer }: ExplainerProps): VNode {
  const [subject, setSubject] = useState('');
  const [typed, setTyped] = useState<string>();
  // Until a payload is typed, a known topic brings its own.
  const [latest, setLatest] = useState('');
  const [headerLines, setHeaderLines] = useState('');
  const [chosen, setChosen] = useState<string>();
  const others = status.parts.filter(({ kind, transport }) => kind === 'receiver' && transport !== 'broker');
  const from = others.find(({ id }) => id === chosen)?.id;
  const payload = typed ?? latest;
  const headers = parseHeaders(headerLines);
  // The hash only makes it ask again when the config changes.
  const { data, error, current } = useAnswer<{ routes: RouteExplanation[] }>(
    `/explain?config=${status.config.hash}`,
    subject && headers ? { subject, payload, headers, from } : undefined,
  );
  const routes = data?.routes;
  useLayoutEffect(() => onAnswer(routes), [routes]);

  function chooseSubject(next: string): void {
    const topic = store.topics.get(next);
    setSubject(next);
    setLatest(topic ? payloadSource(topic.payload, 0) : '');
  }

  return (
    <Card title="Where would this message go?" note="Nothing is sent. Its path lights up below.">
      <div class="columns">
        <Input label="Topic" mono placeholder="sensors/temperature/room-3" value={subject} onInput={chooseSubject} />
        <Input label="Payload" mono rows={1} placeholder='{ "value": 22.5 }' value={payload} onInput={setTyped} />
      </div>
      <details class="verdict">
        <summary>{others.length > 0 ? 'Headers and source' : 'Headers'}</summary>
        <div class="columns">
          <Input label="Headers" mono rows={2} placeholder="name: value" value={headerLines} onInput={setHeaderLines} />
          {others.length > 0 && (
            <Select<string | undefined>
              label="Comes by"
              value={from}
              options={[[undefined, 'MQTT'], ...others.map(({ id }) => [id, id] as const)]}
              onChange={setChosen}
            />
          )}
        </div>
      </details>
      {!headers && <Notice tone="bad">Write each header on a line of its own, as name: value</Notice>}
      {error && <Notice tone="bad">{error.message}</Notice>}
      <div class="answer" aria-busy={!current}>
        {routes && <Answer routes={routes} />}
      </div>
    </Card>
  );
}
