import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { CONTROL_KINDS, type Tile } from '../../../features/console/boards/shapes.ts';
import { valueOfText } from '../../../match/scalar-reader.ts';
import { plotValue } from '../data/payload.ts';
import type { TopicStore } from '../data/topic-store.ts';
import { formatReading, sentence } from '../format.ts';
import { Badge, Button, IconButton, type Tone } from '../ui/controls.tsx';
import { type CommandSender, sendCommand } from './board-requests.ts';

const ANSWER_MS = 5000;
const DOUBLE_TAP_MS = 1000;
/** How long good news stays on a tile, and how long a number that was never set does. */
const SHOWN_MS = 10_000;

interface Wish {
  value: string | undefined;
  /** The report that would confirm it. Undefined: any. */
  expected: string | undefined;
  at: number;
  sent?: true;
  failure?: string;
  confirmedAt?: number;
}

interface ControlProps {
  store: TopicStore;
  tile: Tile;
  sender: CommandSender;
}

interface PadProps {
  tile: Tile;
  reported: unknown;
  disabled: boolean;
  send(value?: string, expected?: string): void;
}

export const isControl = ({ kind }: Tile): boolean => CONTROL_KINDS.some((control) => control === kind);

const spelling = (value: unknown): string => String(valueOfText(String(value)) ?? value).toLowerCase();
const says = (reported: unknown, state: string | undefined): boolean => spelling(reported) === spelling(state);

/** Two buttons and no toggle, so that a second tap can never undo the first. */
function SwitchPad({ tile: { states }, reported, disabled, send }: PadProps): VNode {
  return (
    <>
      {(['off', 'on'] as const).map((position) => (
        <Button
          key={position}
          kind={says(reported, states?.[position]) ? 'primary' : undefined}
          disabled={disabled}
          onClick={() => send(position, states?.[position])}
        >
          {position === 'on' ? 'On' : 'Off'}
        </Button>
      ))}
    </>
  );
}

function ButtonPad({ tile, disabled, send }: PadProps): VNode {
  return (
    <Button disabled={disabled} onClick={() => send()}>
      {tile.label || 'Send'}
    </Button>
  );
}

function SetPointPad({ tile: { range, unit }, reported, disabled, send }: PadProps): VNode {
  const { min = 0, max = 0, step = 1 } = range ?? {};
  const [draft, setDraft] = useState<{ value: number; at: number }>();
  const mostSteps = Math.floor((max - min) / step + 1e-9);
  const allowed = (number: number): number =>
    Number((min + step * Math.min(Math.max(Math.round((number - min) / step), 0), mostSteps)).toFixed(9));
  const value = allowed(draft && Date.now() - draft.at < SHOWN_MS ? draft.value : (plotValue(reported) ?? min));
  const move = (by: number): void => setDraft({ value: value + by, at: Date.now() });
  return (
    <>
      <IconButton icon="minus" label="Lower" repeats onClick={() => move(-step)} />
      <Button disabled={disabled} onClick={() => send(String(value), String(value))}>
        {`Set to ${formatReading(value)} ${unit}`.trim()}
      </Button>
      <IconButton icon="plus" label="Higher" repeats onClick={() => move(step)} />
    </>
  );
}

function outcomeOf({ at, sent, failure, confirmedAt }: Wish, reports: boolean): [Tone, string] | undefined {
  const now = Date.now();
  if (confirmedAt !== undefined) return now - confirmedAt < SHOWN_MS ? ['good', 'Confirmed'] : undefined;
  if (failure) return ['bad', sentence(failure)];
  if (sent && !reports) return now - at < SHOWN_MS ? ['plain', 'Sent'] : undefined;
  return now - at < ANSWER_MS ? ['plain', 'Pending…'] : ['warn', 'No answer'];
}

/** The tile's value is always the device's own report. This only says what has come of the last wish. */
export function Control({ store, tile, sender }: ControlProps): VNode {
  // A ref, since the second half of a double tap may come before the next render.
  const last = useRef<Wish | undefined>(undefined);
  const latest = store.latest(tile.subject, tile.field);
  const [, render] = useState({});
  const wish = last.current;
  const answered = wish && latest && latest.at >= wish.at && !latest.restored && !latest.ageUnknown;
  if (answered && !wish.failure && (wish.expected === undefined ? wish.sent : says(latest.value, wish.expected)))
    wish.confirmedAt ??= Date.now();

  function send(value?: string, expected?: string): void {
    const before = last.current;
    if (before && before.value === value && Date.now() - before.at < DOUBLE_TAP_MS) return;
    const next: Wish = { value, expected, at: Date.now() };
    last.current = next;
    render({});
    sendCommand(sender, tile, value)
      .then(
        () => Object.assign(next, { sent: true }),
        ({ message }: Error) => Object.assign(next, { failure: message }),
      )
      .then(() => render({}));
  }

  const Pad = tile.kind === 'switch' ? SwitchPad : tile.kind === 'button' ? ButtonPad : SetPointPad;
  const [tone, text] = (wish && outcomeOf(wish, tile.subject !== '')) ?? [];
  const isLive = store.state === 'live';
  return (
    <>
      <div class="control">
        <Pad tile={tile} reported={isLive ? latest?.value : undefined} disabled={!isLive} send={send} />
      </div>
      <p class="outcome" role="status">
        {text && <Badge tone={tone}>{text}</Badge>}
      </p>
    </>
  );
}
