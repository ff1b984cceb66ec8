import pino, { type Logger } from 'pino';
import { ignore } from '../core/waiting.ts';
import { RecentLog } from './recent-log.ts';

const THROTTLE_MS = 10_000;
const MAX_THROTTLED_KEYS = 256;
const SYSLOG_PRIORITY: Readonly<Record<string, number>> = { fatal: 2, error: 3, warn: 4, info: 6, debug: 7, trace: 7 };
/** Masking a shorter value would garble ordinary words. */
export const SHORTEST_MASKED = 6;

let secrets: string[] = [];

/** For the console, since the appliance has no shell to read the journal with. */
export const recentLog = new RecentLog();

/** From now on these values are masked in every log line, and by `maskSecrets`. */
export function hideSecrets(values: readonly string[]): void {
  const forms = values.flatMap((value) => [value, JSON.stringify(value).slice(1, -1)]);
  // Longest first, or a secret that holds another would be left half shown.
  secrets = [...new Set([...secrets, ...forms])]
    .filter((value) => value.length >= SHORTEST_MASKED)
    .sort((a, b) => b.length - a.length);
}

export function maskSecrets(text: string): string {
  return secrets.reduce((masked, secret) => masked.replaceAll(secret, '***'), text);
}

/** JSON lines on standard output. Under systemd each starts with its priority, which the journal strips. */
export function createLog(level = 'info'): Logger {
  const toJournal = process.env.JOURNAL_STREAM !== undefined && process.env.INVOCATION_ID !== undefined;
  const withPriority = (line: string): string => `<${SYSLOG_PRIORITY[line.split('"', 4)[3] ?? ''] ?? 6}>${line}`;
  const streamWrite = (line: string): string => {
    recentLog.add(line, maskSecrets);
    return toJournal ? withPriority(maskSecrets(line)) : maskSecrets(line);
  };
  // A log on a full disk must neither stop the gateway nor pile up in memory.
  const destination = pino.destination({ sync: true, maxLength: 1 << 20 });
  destination.on('error', ignore);
  return pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
      hooks: { streamWrite },
    },
    destination,
  );
}

export interface ThrottledLog {
  warn(key: string, fields: object, text: string): void;
}

/** For lines that traffic can trigger: each key logs at most once in 10 s, and says how many lines it stood for. */
export function throttled(log: Logger): ThrottledLog {
  const recent = new Map<string, { until: number; suppressed: number }>();
  return {
    warn(key, fields, text) {
      const now = performance.now();
      const last = recent.get(key);
      if (last && now < last.until) {
        last.suppressed++;
        return;
      }
      if (!last && recent.size >= MAX_THROTTLED_KEYS) {
        const [oldestKey, oldest] = recent.entries().next().value ?? [];
        if (oldestKey === undefined || !oldest || now < oldest.until) return;
        recent.delete(oldestKey);
      }
      recent.delete(key);
      recent.set(key, { until: now + THROTTLE_MS, suppressed: 0 });
      log.warn(last?.suppressed ? { ...fields, suppressed: last.suppressed } : fields, text);
    },
  };
}
