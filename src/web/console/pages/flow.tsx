import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { PatternVerdict } from '../../../features/console/shapes.ts';
import type { RouteExplanation } from '../../../pipeline/explain.ts';
import { useAnswer } from '../hooks.ts';
import { link } from '../route.ts';
import { Badge, Input } from '../ui/controls.tsx';
import { Card, Notice, Page } from '../ui/layout.tsx';
import { FlowDiagram } from './flow-diagram.tsx';
import { Explainer } from './flow-explain.tsx';
import type { PageProps } from './page.ts';

const EXAMPLE_PATTERN = '{\n  "value": { "__match__": "greater-than", "value": 20 }\n}';
const EXAMPLE_PAYLOAD = '{ "type": "temperature", "value": 22.5 }';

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
  const [explained, setExplained] = useState<RouteExplanation[]>();
  const sessions = status.parts
    .filter(({ kind }) => kind === 'session')
    .map(({ id, state }) => (
      <Badge key={id} tone={state === 'up' ? 'good' : state === 'down' ? 'bad' : 'warn'}>{`${id} ${state}`}</Badge>
    ));
  return (
    <Page title="Flow" note="From receivers, through routes, to senders" actions={sessions}>
      <Explainer status={status} store={store} onAnswer={setExplained} />
      <FlowDiagram status={status} explained={explained} />
      <PatternTester />
    </Page>
  );
}
