// No imports, so that the browser's code can use this too.

/** Each alert's state is retained at this, its id, a slash and the subject. */
export const ALERT_TOPICS = '$alerts/';

export type AlertValue = number | string | boolean | null;

/** What each change of an alert sends. */
export interface AlertChange {
  alert: string;
  subject: string;
  state: 'firing' | 'resolved';
  value: AlertValue;
  /** When the trouble began or, once resolved, when it ended. In milliseconds since 1970. */
  since: number;
  message: string;
  reminder?: true | undefined;
  test?: true | undefined;
}

export interface FiringAlert extends AlertChange {
  /** The payload field that the alert judges, if it judges one. */
  field?: string | undefined;
  acknowledged?: true | undefined;
  /** How much longer its reminders are held back. */
  snoozed_ms?: number | undefined;
}

/** What other features can ask of alerts. */
export interface AlertAccess {
  /** Newest first. */
  firing(): FiringAlert[];
}

/** What the form for alerts changes in a config. */
export interface AlertAmendment {
  /** An entry for `alerts`, and the id of another whose `to` it gets. */
  alert?: Record<string, unknown> | undefined;
  to_as?: string | undefined;
  /** Entries for `remotes`, by name. */
  remotes?: Record<string, unknown> | undefined;
  /** The id of an alert to take out. */
  without_alert?: string | undefined;
}
