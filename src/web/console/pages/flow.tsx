import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { PatternVerdict } from '../../../features/console/shapes.ts';
import type { RouteExplanation } from '../../../pipeline/explain.ts';
import { payloadSource } from '../data/payload.ts';
import { sentence } from '../format.ts';
import { useAnswer } from '../hooks.ts';
import { link } from '../route.ts';
import { Badge, Input } from '../ui/controls.tsx';
import { Card, Notice, Page } from '../ui/layout.tsx';
import { FlowDiagram } from './flow-diagram.tsx';
import type { PageProps } from './page.ts';

const EXAMPLE_PATTERN = '{\n  "value": { "__match__": "greater-than", "value": 20 }\n}';
const EXAMPLE_PAYLOAD = '{ "type": "temperature", "value": 22.5 }';

function RouteVerdict({ route }: { route: RouteExplanation }): VNode {
  return (
    <div class="verdict">
      <p>
        <strong>{route.route_id}</strong>: {route.reason}
      </p>
      {route.deliveries.map(({ binding_id, sender_id, address, problem }) => (
        <Notice key={binding_id + sender_id} tone={problem ? 'bad' : 'good'}>
          Goes to <strong>{sender_id}</strong> {problem ? `and is rejected: ${problem}` : <code>{address}</code>}
        </Notice>
      ))}
      <ol class="muted">
        {route.rules.slice(0, 100).map(({ rule, binding_id, reason }) => (
          <li key={rule}>{`${binding_id}: ${reason}`}</li>
        ))}
      </ol>
    </div>
  );
}

function PatternTester(): VNode {
  const [pattern, setPattern] = useState(EXAMPLE_PATTERN);
  const [payload, setPayload] = useState(EXAMPLE_PAYLOAD);
  const { data, error } = useAnswer<PatternVerdict>('/patterns/test', { pattern, payload });
  return (
    <Card title="Try a pattern" note="Readers send one as ?q= to get only the messages that match.">
      <Input label="Pattern" mono rows={4} value={pattern} onInput={setPattern} />
      <Input label="Sample message" mono rows={2} value={payload} onInput={setPayload} />
      {error && <Notice tone="bad">{error.message}</Notice>}
      {data?.matches === null && <Notice tone="warn">The pattern needs too much work for this message.</Notice>}
      {data?.matches === true && <Notice tone="good">The sample matches.</Notice>}
      {data?.matches === false && <Notice tone="plain">The sample does not match.</Notice>}
      {data && data.subjects.length > 0 && (
        <div class="chips">
          <small>Topics whose latest message matches</small>
          {data.subjects.map((subject) => (
            <a key={subject} href={link('live', subject)}>
              {subject}
            </a>
          ))}
        </div>
      )}
    </Card>
  );
}

export function FlowPage({ status, store }: PageProps): VNode {
  const [subject, setSubject] = useState('');
  const [typed, setTyped] = useState<string>();
  // Until a payload is typed, a known topic brings its own.
  const [latest, setLatest] = useState('');
  const payload = typed ?? latest;
  const { data, error } = useAnswer<{ routes: RouteExplanation[] }>(
    '/explain',
    subject ? { subject, payload } : undefined,
  );
  const routes = data?.routes;

  function chooseSubject(next: string): void {
    const topic = store.topics.get(next);
    setSubject(next);
    setLatest(topic ? payloadSource(topic.payload, 0) : '');
  }

  const sessions = status.parts
    .filter(({ kind }) => kind === 'session')
    .map(({ id, state }) => (
      <Badge key={id} tone={state === 'up' ? 'good' : state === 'down' ? 'bad' : 'warn'}>{`${id} ${state}`}</Badge>
    ));
  return (
    <Page title="Flow" note="From receivers, through routes, to senders" actions={sessions}>
      <FlowDiagram status={status} explained={routes} />
      <div class="columns">
        <Card title="Where would this message go?" note="Nothing is sent. Its path lights up above.">
          <Input label="Topic" mono placeholder="sensors/temperature/room-3" value={subject} onInput={chooseSubject} />
          <Input label="Payload" mono rows={2} placeholder='{ "value": 22.5 }' value={payload} onInput={setTyped} />
          {error && <Notice tone="bad">{sentence(error.message)}</Notice>}
          {routes?.every(({ deliveries }) => deliveries.length === 0) && (
            <Notice tone="plain">No sender would get it.</Notice>
          )}
          {routes?.map((route) => (
            <RouteVerdict key={route.route_id} route={route} />
          ))}
        </Card>
        <PatternTester />
      </div>
    </Page>
  );
}
