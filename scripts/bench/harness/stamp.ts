/** Comes before the send time in each payload, and occurs nowhere else on the wire. */
export const MARK = '~'.charCodeAt(0);
export const STAMP_DIGITS = 11;
const ZERO = '0'.charCodeAt(0);

/** A sensor's JSON of this many bytes, with room for a stamp. `fields` come first. */
export function stampedPayload(bytes = 120, fields: object = { type: 'temperature', value: 22.5, unit: 'C' }): Buffer {
  const base = { ...fields, t: `~${'0'.repeat(STAMP_DIGITS)}` };
  const spare = bytes - JSON.stringify({ ...base, pad: '' }).length;
  return Buffer.from(JSON.stringify(spare < 0 ? base : { ...base, pad: 'x'.repeat(spare) }));
}

/** Writes a `performance.now()` time after the mark at `at`. */
export function writeStamp(buffer: Buffer, at: number, time: number): void {
  let microseconds = Math.round(time * 1000);
  for (let digit = STAMP_DIGITS; digit > 0; digit--) {
    buffer[at + digit] = ZERO + (microseconds % 10);
    microseconds = Math.floor(microseconds / 10);
  }
}

/** NaN if what follows the mark at `at` is not a stamp. */
export function readStamp(buffer: Buffer, at: number): number {
  let microseconds = 0;
  for (let digit = 1; digit <= STAMP_DIGITS; digit++) {
    const value = (buffer[at + digit] as number) - ZERO;
    if (!(value >= 0 && value <= 9)) return Number.NaN;
    microseconds = microseconds * 10 + value;
  }
  return microseconds / 1000;
}
