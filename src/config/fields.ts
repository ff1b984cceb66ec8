import * as z from 'zod';

const MILLISECONDS: Readonly<Record<string, number>> = { ms: 1, s: 1e3, m: 6e4, h: 3.6e6, d: 8.64e7 };
const DURATION = /^(?:\d+(?:\.\d+)?(?:ms|s|m|h|d))+$/;
const SIZE = /^(\d+(?:\.\d+)?) ?(?:([kKmMgG])(i?))?[bB]$/;
const ADDRESS = /^(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):(\d{1,5})$/;

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 24 * 8.64e7;
export const MIN_KEY_LENGTH = 16;

/** Milliseconds, or undefined if the text is not a duration such as `500ms` or `1h30m`. */
export function parseDuration(text: string): number | undefined {
  if (!DURATION.test(text)) return undefined;
  let total = 0;
  for (const [, amount, unit = ''] of text.matchAll(/([\d.]+)([a-z]+)/g)) {
    total += Number(amount) * (MILLISECONDS[unit] ?? 0);
  }
  return total;
}

/** A span of time, in milliseconds once parsed. Give it a default with `.prefault('30s')`. */
export function duration({ min = 1, max = LONGEST_TIMER_MS } = {}): z.ZodType<number, string> {
  const hint = 'expected a duration with a unit, such as 500ms, 30s or 1h30m';
  return z
    .string(hint)
    .regex(DURATION, hint)
    .meta({ title: 'duration' })
    .transform((text) => parseDuration(text) ?? 0)
    .refine((value) => value >= min, `must be at least ${min}ms`)
    .refine((value) => value <= max, `must be at most ${max / 8.64e7}d`);
}

function parseSize(size: number | string): number {
  if (typeof size === 'number') return size;
  const [, amount, prefix = ' ', binary] = SIZE.exec(size) ?? [];
  return Math.round(Number(amount) * (binary ? 1024 : 1000) ** ' kmg'.indexOf(prefix.toLowerCase()));
}

/** A number of bytes, written plain or as `64KiB`. Give it a default with `.prefault('1MiB')`. */
export function byteSize({ min = 1, max = Number.MAX_SAFE_INTEGER } = {}): z.ZodType<number, number | string> {
  const hint = 'expected a size, such as 65536, 64KiB or 10MB';
  return z
    .union([z.int(), z.string().regex(SIZE, hint)], hint)
    .meta({ title: 'size' })
    .transform(parseSize)
    .refine((value) => value >= min, `must be at least ${min} bytes`)
    .refine((value) => value <= max, `must be at most ${max} bytes`);
}

export interface Address {
  /** Empty for `:8080`: the listener's default host. */
  host: string;
  port: number;
}

/** `HOST:PORT`, `[::1]:PORT` or `:PORT`. Port 0 takes any free port. */
export function parseAddress(text: string): Address | undefined {
  const [, ipv6, name, port] = ADDRESS.exec(text) ?? [];
  return Number(port) <= 65_535 ? { host: ipv6 ?? name ?? '', port: Number(port) } : undefined;
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

export function isLoopback(host: string): boolean {
  return /^(localhost|::1|(::ffff:)?127(\.\d{1,3}){3})$/i.test(host);
}

export function address(): z.ZodType<Address, string> {
  const hint = 'expected HOST:PORT, such as 127.0.0.1:8080';
  return z
    .string(hint)
    .meta({ title: 'address' })
    .refine((text) => parseAddress(text) !== undefined, hint)
    .transform((text) => parseAddress(text) as Address);
}

export function apiKey(): z.ZodString {
  return z.string().min(MIN_KEY_LENGTH, `a key needs at least ${MIN_KEY_LENGTH} characters`);
}

/** One of a few words, in any letter case. It parses to the spelling given here. */
export function choice<const Word extends string>(...words: [Word, ...Word[]]): z.ZodType<Word, unknown> {
  const canonical = (value: unknown): unknown =>
    words.find((word) => typeof value === 'string' && word.toLowerCase() === value.toLowerCase()) ?? value;
  return z.preprocess(canonical, z.enum(words));
}

/** A GoBridge key that is accepted and has nothing to do here. The reason goes into the reference. */
export function needless(reason: string): z.ZodOptional<z.ZodUnknown> {
  return z.unknown().optional().describe(`Accepted, and needless here: ${reason}.`);
}

/** A GoBridge key that would change behaviour and is not supported. */
export function refused(reason: string): z.ZodOptional<z.ZodNever> {
  return z.never(`not supported: ${reason}`).optional().describe(`Refused: ${reason}.`);
}
