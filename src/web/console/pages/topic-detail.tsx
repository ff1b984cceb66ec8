import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Tile } from '../../../features/console/shapes.ts';
import { type Field, fieldsOf, isMeasurement, payloadSource, plotValue, showValue, unitOf } from '../data/payload.ts';
import { useSeries } from '../data/series.ts';
import type { Topic, TopicStore } from '../data/topic-store.ts';
import { formatAge, formatSpan } from '../format.ts';
import { go, link } from '../route.ts';
import { Chart } from '../ui/chart.tsx';
import { Badge, Button, IconButton, Segments } from '../ui/controls.tsx';
import { Empty } from '../ui/layout.tsx';
import { Reading, Subject } from '../ui/reading.tsx';
import { PinDialog } from './tile-dialogs.tsx';

const MAX_SOURCE_LENGTH = 20_000;
const GENERIC_LEVEL = /^(sensors?|state|status|tele|stat|result)$/i;
const SPANS = [
  [300_000, '5 min'],
  [3_600_000, '1 h'],
  [Number.POSITIVE_INFINITY, 'All'],
] as const;

const isPlottable = ({ value }: Field): boolean => plotValue(value) !== undefined;
const isWholeValue = ({ path }: Field): boolean => path === '$' || path === '$.value';

function suggestedLabel(subject: string, field: Field): string {
  const levels = subject.split('/').filter((level) => !GENERIC_LEVEL.test(level));
  const words = isWholeValue(field) ? levels.slice(-2) : [levels.at(-1), field.name];
  return words.join(' ').trim().slice(0, 80);
}

function FieldView({ store, topic, field }: { store: TopicStore; topic: Topic; field: Field }): VNode {
  const series = useSeries(store, topic.subject, field.path);
  const [spanMs, setSpanMs] = useState<number>(3_600_000);
  const [pinning, setPinning] = useState<Tile>();
  const stale = store.isStale(topic);
  const unit = unitOf(topic.payload, field.path);
  const plotted = isPlottable(field) || series?.values.some((value) => value !== null);

  function pin(): void {
    const { subject } = topic;
    const label = suggestedLabel(subject, field);
    setPinning({ subject, field: field.path, kind: plotted ? 'chart' : 'value', label, unit, stale_after_ms: 0 });
  }

  return (
    <>
      <div class="heading">
        <Reading text={showValue(field.value)} unit={unit || (isWholeValue(field) ? '' : field.name)} stale={stale} />
        <div class="actions">
          {plotted && <Segments label="Time shown" value={spanMs} options={SPANS} onChange={setSpanMs} />}
          <Button icon="pin" kind="primary" onClick={pin}>
            Pin
          </Button>
        </div>
      </div>
      {plotted && <Chart series={series} label={field.name} stale={stale} spanMs={spanMs} />}
      {pinning && <PinDialog tile={pinning} onClose={() => setPinning(undefined)} />}
    </>
  );
}

export function TopicDetail({ store, subject }: { store: TopicStore; subject: string }): VNode {
  const topic = store.topics.get(subject);
  const payload = topic ? topic.payload : '';
  const [chosen, setChosen] = useState<Field>();
  const fields = useMemo(() => fieldsOf(payload), [payload]);
  const source = useMemo(() => payloadSource(payload).slice(0, MAX_SOURCE_LENGTH), [payload]);
  if (!topic) {
    return (
      <Empty icon="search" title="Nothing on this topic yet">
        <a href={link('live')}>Back to all topics</a>
      </Empty>
    );
  }

  // A chosen field stays on show through messages that lack it.
  const preferred = fields.find(({ path }) => path === '$.value') ?? fields.find(isMeasurement) ?? (fields[0] as Field);
  const field = chosen ? (fields.find(({ path }) => path === chosen.path) ?? { ...chosen, value: '–' }) : preferred;
  return (
    <>
      <header class="heading">
        <span class="back">
          <IconButton icon="left" label="All topics" onClick={() => go('live')} />
        </span>
        <div>
          <h2>
            <Subject subject={subject} />
          </h2>
          <p>
            {topic.restored
              ? 'Retained from before the gateway started'
              : `Updated ${formatAge(Date.now() - topic.at)}`}
            {topic.every > 0 && ` · usually every ${formatSpan(Math.max(1000, topic.every * 1.05))}`}
          </p>
        </div>
        {store.isStale(topic) ? <Badge tone="warn">Stale</Badge> : topic.every > 0 && <Badge tone="good">Fresh</Badge>}
      </header>
      <FieldView store={store} topic={topic} field={field} />
      {fields.length > 1 && (
        <fieldset class="fields" aria-label="Fields">
          {fields.map((one) => (
            <button key={one.path} type="button" aria-pressed={one.path === field.path} onClick={() => setChosen(one)}>
              <small>{one.name}</small>
              <span>{showValue(one.value)}</span>
            </button>
          ))}
        </fieldset>
      )}
      {source && (
        <details>
          <summary>Payload</summary>
          <pre>{source}</pre>
        </details>
      )}
    </>
  );
}
