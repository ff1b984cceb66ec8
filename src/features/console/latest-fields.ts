import { type Habit, isSwitch } from '../../core/cadence.ts';
import { type Layout, readValues, type Value, type Values } from '../../match/readings.ts';

/** Of one topic. Past this, those that have been absent the longest are forgotten. */
const MAX_EARLIER = 64;

/** When a value came, and how far that can be trusted. */
export interface FieldTiming {
  /** On the steady clock. */
  at: number;
  restored?: true | undefined;
  ageUnknown?: true | undefined;
}

export interface EarlierField extends FieldTiming {
  value: Value;
  /** Its own, if history knows it. */
  habit?: Habit;
}

const holdsState = (values: Values): boolean =>
  values.some((value) => typeof value === 'string' || typeof value === 'boolean');

/** Some devices send only what has changed, so a field keeps its value through messages that lack it. */
export class LatestFields {
  /** Those that the latest payload lacks. */
  earlier: Map<string, EarlierField> | undefined;
  #layout: Layout;
  #values: Values = [];

  constructor(payload: Buffer) {
    this.#layout = readValues(payload, this.#values);
  }

  /** Takes the next payload, and the timing of the one before. Returns whether a state has switched. */
  take(payload: Buffer, { at, restored, ageUnknown }: FieldTiming): boolean {
    const [oldLayout, old] = [this.#layout, this.#values];
    const values: Values = [];
    const layout = readValues(payload, values, oldLayout);
    [this.#layout, this.#values] = [layout, values];
    if (layout === oldLayout) return layout.fields.some((_, slot) => isSwitch(old[slot], values[slot]));

    const slots = new Map(layout.fields.map((field, slot) => [field, slot]));
    let switched = false;
    for (const field of layout.fields) this.earlier?.delete(field);
    for (const [oldSlot, field] of oldLayout.fields.entries()) {
      const [value, slot] = [old[oldSlot], slots.get(field)];
      if (slot !== undefined) switched ||= isSwitch(value, values[slot]);
      else if (value !== undefined) this.#hold(field, { value, at, restored, ageUnknown });
    }
    // A message about something else altogether is the answer to a command, or an event.
    const isUnrelated = !oldLayout.fields.some((field) => slots.has(field));
    return switched || (isUnrelated && (holdsState(old) || holdsState(values)));
  }

  /** Adds a value from before this start, unless the field has a later one. */
  recall(field: string, earlier: EarlierField): void {
    if (!this.#layout.fields.includes(field) && !this.earlier?.has(field)) this.#hold(field, earlier);
  }

  #hold(field: string, earlier: EarlierField): void {
    this.earlier ??= new Map();
    this.earlier.set(field, earlier);
    if (this.earlier.size > MAX_EARLIER) this.earlier.delete(this.earlier.keys().next().value as string);
  }
}
