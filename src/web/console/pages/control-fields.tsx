import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Command, Tile } from '../../../features/console/boards/shapes.ts';
import { Input } from '../ui/controls.tsx';

const ON_OFF = { on: 'ON', off: 'OFF' };

/** Where Tasmota, ESPHome and Zigbee2MQTT take commands for what they report, and how a value is wrapped. */
function likelyCommand({ subject, field }: Tile): [topic: string, wrap: (json: string) => string] {
  const name = field.replace(/^\$\.?/, '');
  const bare = (json: string): string => json.replaceAll('"', '');
  const [, device, last] = /^(?:stat|tele)\/(.+)\/([^/]+)$/.exec(subject) ?? [];
  if (device) return [`cmnd/${device}/${name || last}`, bare];
  if (subject.endsWith('/state') && !name) return [subject.replace(/state$/, 'command'), bare];
  return [subject && `${subject}/set`, name ? (json) => `{${JSON.stringify(name)}:${json}}` : bare];
}

/** The tile as another kind, with a guess at what that kind needs. */
export function withKind({ command: before, states: _, range: __, ...tile }: Tile, kind: Tile['kind']): Tile {
  const [likely, wrap] = likelyCommand(tile);
  const topic = before?.topic || likely;
  switch (kind) {
    case 'switch':
      return { ...tile, kind, command: { topic, on: wrap('"ON"'), off: wrap('"OFF"') }, states: ON_OFF };
    case 'button':
      return { ...tile, kind, command: { topic, payload: wrap('"ON"') } };
    case 'setpoint':
      return { ...tile, kind, command: { topic, payload: wrap('{value}') }, range: { min: 5, max: 30, step: 0.5 } };
    default:
      return { ...tile, kind };
  }
}

/** A phone's keyboard may offer only a comma. Undefined if the text is no number. */
export function numberIn(text: string): number | undefined {
  const number = Number(text.trim().replace(',', '.').replace('−', '-') || Number.NaN);
  return Number.isFinite(number) ? number : undefined;
}

function NumberInput({ label, value, onInput }: { label: string; value: number; onInput(value: number): void }): VNode {
  const [text, setText] = useState(String(value));
  function take(typed: string): void {
    setText(typed);
    onInput(numberIn(typed) ?? Number.NaN);
  }
  return <Input label={label} value={text} onInput={take} required />;
}

interface FieldsProps {
  tile: Tile;
  command: Command;
  onChange(tile: Tile): void;
}

export function ControlFields({ tile, command, onChange }: FieldsProps): VNode {
  const { kind, subject, field, states, range } = tile;
  const change = (changes: Partial<Tile>): void => onChange({ ...tile, ...changes });
  const part = (label: string, key: keyof Command, hint?: string): VNode => (
    <Input
      label={label}
      hint={hint}
      mono
      value={command[key] ?? ''}
      onInput={(text) => change({ command: { ...command, [key]: text } })}
    />
  );
  return (
    <>
      {part('Command topic', 'topic')}
      {states ? (
        <div class="row">
          {part('Payload for on', 'on')}
          {part('Payload for off', 'off')}
        </div>
      ) : (
        part('Payload', 'payload', range && '{value} stands for the number')
      )}
      {range && (
        <div class="row">
          <NumberInput label="Lowest" value={range.min} onInput={(min) => change({ range: { ...range, min } })} />
          <NumberInput label="Highest" value={range.max} onInput={(max) => change({ range: { ...range, max } })} />
          <NumberInput label="Step" value={range.step} onInput={(step) => change({ range: { ...range, step } })} />
        </div>
      )}
      <div class="row">
        <Input
          label="The device reports on"
          mono
          value={subject}
          required={kind !== 'button'}
          onInput={(text) => change({ subject: text })}
        />
        <Input label="In the field" mono value={field} onInput={(text) => change({ field: text })} />
      </div>
      {states && (
        <div class="row">
          <Input
            label="It reports on as"
            mono
            value={states.on}
            onInput={(on) => change({ states: { ...states, on } })}
          />
          <Input
            label="It reports off as"
            mono
            value={states.off}
            onInput={(off) => change({ states: { ...states, off } })}
          />
        </div>
      )}
    </>
  );
}
