const UNITS = [
  [86_400_000, 'd'],
  [3_600_000, 'h'],
  [60_000, 'min'],
] as const;

const whole = new Intl.NumberFormat();
const precise = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 7 });
const ungrouped = new Intl.NumberFormat(undefined, { maximumSignificantDigits: 7, useGrouping: false });

export function formatSpan(ms: number): string {
  const [size, unit] = UNITS.find(([size]) => ms >= size * (size === 60_000 ? 1 : 2)) ?? [1000, 's'];
  return `${Math.floor(Math.max(0, ms) / size)} ${unit}`;
}

export function formatAge(ms: number): string {
  return ms < 2000 ? 'now' : `${formatSpan(ms)} ago`;
}

export function formatTime(iso: string): string {
  return new Date(iso).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' });
}

/** The gateway's messages give times in UTC. */
export function withLocalTimes(text: string): string {
  return text.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, formatTime);
}

/** Integers keep every digit. */
export function formatNumber(value: number | bigint): string {
  return (typeof value === 'bigint' || Math.abs(value) >= 1e6 ? whole : precise).format(value);
}

/** A sensor's number may be a year or a code, so four digits are not grouped. */
export function formatReading(value: number | bigint): string {
  return value > -10_000 && value < 10_000 ? ungrouped.format(value) : formatNumber(value);
}

export function formatRate(perSecond: number): string {
  return `${formatNumber(Number(perSecond.toFixed(perSecond < 10 ? 1 : 0)))}/s`;
}

export function plural(count: number, noun: string): string {
  return `${formatNumber(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** The gateway's messages start in lower case and end without a stop. */
export function sentence(text: string): string {
  return text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase());
}

/** `crypto.randomUUID` is missing over plain HTTP. */
export function randomHex(bytes: number): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (byte) => byte.toString(16).padStart(2, '0')).join(
    '',
  );
}
