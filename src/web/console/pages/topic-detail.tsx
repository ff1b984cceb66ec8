import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Tile } from '../../../features/console/boards/shapes.ts';
import {
  type Field,
  fieldName,
  fieldsOf,
  isMeasurement,
  isReading,
  payloadSource,
  plotValue,
  showValue,
  unitOf,
} from '../data/payload.ts';
import type { Topic, TopicStore } from '../data/topic-store.ts';
import { formatAge, formatSpan } from '../format.ts';
import { go, link } from '../route.ts';
import { ChartPanel } from '../ui/chart-panel.tsx';
import { Badge, Button, IconButton } from '../ui/controls.tsx';
import { openDialog } from '../ui/dialog.tsx';
import { Empty } from '../ui/layout.tsx';
import { Reading, Subject } from '../ui/reading.tsx';
import { AlertButton } from './alert-form.tsx';
import { historyLink } from './history.tsx';
import { PinDialog } from './tile-dialogs.tsx';

const MAX_SOURCE_LENGTH = 20_000;
const GENERIC_LEVEL = /^(sensors?|state|status|tele|stat|result)$/i;

const isWholeValue = ({ path }: Field): boolean => path === '$' || path === '$.value';

function suggestedLabel(subject: string, field: Field): string {
  const levels = subject.split('/').filter((level) => !GENERIC_LEVEL.test(level));
  const words = isWholeValue(field) ? levels.slice(-2) : [levels.at(-1), field.name];
  return words.join(' ').trim().slice(0, 80);
}

function FieldView({ store, topic, field }: { store: TopicStore; topic: Topic; field: Field }): VNode {
  const series = { subject: topic.subject, field: field.path };
  const latest = store.latest(topic.subject, field.path);
  const stale = store.isStale(latest ?? topic);
  const unit = unitOf(topic.payload, field.path);
  // A failed reading leaves the chart in place.
  const plotted = isReading(field.value) || field.value === null;

  function pin(): void {
    const { subject } = topic;
    const label = suggestedLabel(subject, field);
    const tile: Tile = {
      subject,
      field: field.path,
      kind: plotValue(field.value) === undefined ? 'value' : 'chart',
      label,
      unit,
      stale_after_ms: 0,
    };
    openDialog((close) => <PinDialog tile={tile} onClose={close} />);
  }

  return (
    <>
      <div class="heading">
        <Reading text={showValue(field.value)} unit={unit || (isWholeValue(field) ? '' : field.name)} stale={stale} />
        <div class="actions">
          {latest && latest.at < topic.at && <small>{formatAge(Date.now() - latest.at)}</small>}
          {plotted && (
            <a class="button" href={historyLink([series])}>
              Compare
            </a>
          )}
          {plotted && <AlertButton {...series} value={field.value} />}
          <Button icon="pin" kind="primary" onClick={pin}>
            Pin
          </Button>
        </div>
      </div>
      {plotted && <ChartPanel store={store} series={[series]} label={field.name} stale={stale} />}
    </>
  );
}

/** In a steady order, however the messages take turns. */
function allFields(payload: unknown, earlier: Topic['earlier']): Field[] {
  if (!earlier) return fieldsOf(payload);
  const held = [...earlier].map(([path, { value }]) => ({ path, name: fieldName(path), value }));
  return [...fieldsOf(payload), ...held].sort((a, b) => a.path.localeCompare(b.path));
}

function arrival({ at, restored, ageUnknown }: Topic): string {
  if (ageUnknown) return 'Age unknown: it had waited at an outside broker';
  return restored ? 'From before the gateway started' : `Updated ${formatAge(Date.now() - at)}`;
}

export function TopicDetail({ store, subject }: { store: TopicStore; subject: string }): VNode {
  const topic = store.topics.get(subject);
  const payload = topic ? topic.payload : '';
  const [chosen, setChosen] = useState<Field>();
  const fields = useMemo(() => allFields(payload, topic?.earlier), [payload, topic?.earlier]);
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
            {arrival(topic)}
            {topic.onChange && ' · reports changes'}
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
          <summary>{topic.fromHistory ? 'Last readings, from history' : 'Payload'}</summary>
          <pre>{source}</pre>
        </details>
      )}
    </>
  );
}
