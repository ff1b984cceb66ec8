import type { ReceiverConfig, SenderConfig, SessionConfig } from '../connectors/spec.ts';
import type { Routing } from '../pipeline/model.ts';
import type { Sections } from './sections.ts';

/** What the gateway runs: plain data that knows no file format, with durations in milliseconds and sizes in bytes. */
export interface Config extends Sections {
  bridge: Sections['bridge'] & { state_dir: string };
  sessions: SessionConfig[];
  receivers: ReceiverConfig[];
  senders: SenderConfig[];
  routing: Routing;
  /** The sections of the features that are turned on, by name. */
  features: Record<string, unknown>;
  /** The folder of the file. */
  directory: string;
  /** The values to keep out of logs and errors. */
  secrets: string[];
  /** The variables that it names, with the values of those that are set. */
  variables: ReadonlyMap<string, string | undefined>;
  /** For each variable or secret file that was left unread, why. */
  unread: string[];
}
