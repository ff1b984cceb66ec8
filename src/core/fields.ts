import * as z from 'zod';
import { type Address, parseAddress } from './address.ts';
import { DURATION, parseDuration } from './duration.ts';
import { isPlaceholderKey, MIN_KEY_LENGTH } from './limits.ts';

const SIZE = /^(\d+(?:\.\d+)?) ?(?:([kKmMgG])(i?))?[bB]$/;

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 24 * 8.64e7;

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

export function address(): z.ZodType<Address, string> {
  const hint = 'expected HOST:PORT, such as 127.0.0.1:8080';
  return z
    .string(hint)
    .meta({ title: 'address' })
    .refine((text) => parseAddress(text) !== undefined, hint)
    .transform((text) => parseAddress(text) as Address);
}

/** Without the spaces around it, which no HTTP header could carry. */
export function apiKey(): z.ZodString {
  return z
    .string()
    .trim()
    .min(MIN_KEY_LENGTH, `a key needs at least ${MIN_KEY_LENGTH} characters`)
    .refine(
      (key) => !isPlaceholderKey(key),
      'this is still a "change-me" placeholder; replace it with a random key, such as the output of `openssl rand -hex 16`',
    )
    .refine((key) => !/\p{Cc}/u.test(key), 'a key is one line, with no control characters');
}

/** One of a few words, in any letter case. It parses to the spelling given here. */
export function choice<const Word extends string>(...words: [Word, ...Word[]]): z.ZodType<Word, unknown> {
  const canonical = (value: unknown): unknown =>
    words.find((word) => typeof value === 'string' && word.toLowerCase() === value.toLowerCase()) ?? value;
  return z.preprocess(canonical, z.enum(words));
}

export function identifier(): z.ZodString {
  return z.string().regex(/^[^\s\p{Cc}]{1,128}$/u, 'an id has 1 to 128 characters and no spaces');
}

/** Text that a function judges, by returning what is wrong with it. */
export function checked(problemWith: (text: string) => string | undefined): z.ZodString {
  return z.string().superRefine((text, context) => {
    const message = problemWith(text);
    if (message) context.addIssue({ code: 'custom', message });
  });
}

export const DESTINATIONS = 'destinations';
export const REMOTE = 'remote';

/** A `to` in a feature's section, written as a flow's. It parses to the id of a route that the feature injects into. */
export function destinations(): z.ZodType<string> {
  return z.string().meta({ title: DESTINATIONS });
}

/** The name of an MQTT remote, in a feature's section. It parses to that remote's session, with its resolved options. */
export function mqttRemote<Session>(): z.ZodType<Session> {
  return z.custom<Session>((session) => session !== undefined).meta({ title: REMOTE });
}

export const qos = z.literal([0, 1, 2], 'expected 0, 1 or 2');
