import type { ReceiverConfig, SenderConfig, SessionConfig, TransportSpec } from '../connectors/spec.ts';
import type { BindingConfig, Policy, RouteConfig } from './gobridge/route-schema.ts';
import type { OutboxOverrides, Sections } from './gobridge/schema.ts';

export type { BindingConfig, Policy, RouteConfig } from './gobridge/route-schema.ts';

export interface ResolvedReceiver extends ReceiverConfig {
  when_full: NonNullable<TransportSpec['receiver']>['whenFull'];
}

export interface ResolvedSender extends SenderConfig {
  kind: NonNullable<TransportSpec['sender']>['kind'];
  outbox?: OutboxOverrides | undefined;
}

/** A valid bridge.yaml as plain data, with defaults filled in, durations in milliseconds and sizes in bytes. */
export interface Config extends Sections {
  bridge: Sections['bridge'] & { state_dir: string };
  sessions: SessionConfig[];
  receivers: ResolvedReceiver[];
  senders: ResolvedSender[];
  bindings: BindingConfig[];
  routes: RouteConfig[];
  /** For stored messages whose route is gone. */
  default_policy: Policy;
  /** The folder of the file. */
  directory: string;
  /** The values to keep out of logs and errors. */
  secrets: string[];
}
