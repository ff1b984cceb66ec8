// What a message tells one alert.
import type { Message } from '../../core/message.ts';
import { wallNow } from '../../core/wall-clock.ts';
import { readOneValue, readValues, type Value, type Values } from '../../match/readings.ts';
import { hasFailed } from './rule.ts';
import type { Track } from './track.ts';

/** A retained message whose own time is older than this may be a replay. */
const RECENT_MS = 60_000;

/** Whether a broker is only repeating what it retains. Another gateway's clock may be wrong, so age alone is no proof. */
export function isReplay({ ageUnknown, receivedAt }: Message, track: Track): boolean {
  const advanced = receivedAt > (track.retainedAt ?? receivedAt);
  track.retainedAt = receivedAt;
  return ageUnknown || (!advanced && wallNow() - receivedAt > RECENT_MS);
}

/** More than the clocks of two gateways usually differ by. */
const LATE_MS = 10_000;

/** The time of a reading that has waited on its way, as in another gateway's outbox. */
export function lateTimeOf({ receivedAt, timeProvisional }: Message): number | undefined {
  return !timeProvisional && wallNow() - receivedAt > LATE_MS ? receivedAt : undefined;
}

const values: Values = [];

/** The value of the alert's field. It also notes in the track whether the payload has that field. */
export function valueIn(payload: Buffer, track: Track): Value | undefined {
  const { layout: expected, slot } = track;
  if (slot >= 0) {
    // A state that repeats is then not decoded again.
    values[slot] = track.value;
    if (expected && readOneValue(payload, values, expected, slot)) return values[slot];
  }
  const layout = readValues(payload, values, expected);
  if (layout !== expected) {
    track.layout = layout;
    track.slot = layout.fields.indexOf(track.rule.field ?? '$');
  }
  return track.slot < 0 ? undefined : values[track.slot];
}

/** Whether a payload has fields, and every one says that its sensor has failed. */
export function hasOnlyFailures(payload: Buffer, track: Track): boolean {
  const { layout } = track;
  if (layout?.fields.length && readOneValue(payload, values, layout, 0) && !hasFailed(values[0])) return false;
  track.layout = readValues(payload, values, layout);
  track.slot = track.layout.fields.indexOf('$');
  const { fields } = track.layout;
  return fields.length > 0 && fields.every((_, slot) => hasFailed(values[slot]));
}
