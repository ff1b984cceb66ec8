// What the alerts' API answers, for the browser's code too.
import type { AlertChange } from '../alert-access.ts';

export interface RuleView {
  id: string;
  /** Absent for an alert on the gateway itself. */
  topic?: string | undefined;
  /** When it fires, in words. */
  when: string;
  repeats: boolean;
  /** Its destinations, in words. */
  to: string[];
  /** How many subjects it has had a reading from since the start, or is waiting for. */
  subjects: number;
  /** A subject that matches its topic and has had no reading that it can judge. */
  unreadable?: string | undefined;
}

export type LogEvent = AlertChange['state'] | 'acknowledged' | 'snoozed' | 'removed';

export interface LogEntry {
  alert: string;
  subject: string;
  event: LogEvent;
  message: string;
}

export interface TestResult {
  to: string;
  /** Absent if the destination took the message. */
  error?: string | undefined;
}
