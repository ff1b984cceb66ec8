// Routing as the gateway runs it: plain data with every choice made. It knows no file format.
import type { Backoff } from '../core/backoff.ts';
import type { QoS } from '../core/message.ts';
import type { Condition } from '../match/conditions.ts';
import type { TopicSelection } from '../match/topic-selection.ts';
import type { Cap } from '../store/log-cap.ts';

/** A stream takes every message at once. A remote sender can have outages. */
export type SenderKind = 'stream' | 'local' | 'remote';

/** Times are in milliseconds. */
export interface Policy {
  max_in_flight: number;
  send_timeout: number;
  /** How long a message that is not in an outbox waits for a sender that is down. */
  send_retry_budget: number;
  max_replay_attempts: number;
  /** If set, an outbox gives up on a message once this and `max_replay_attempts` are both spent. */
  replay_budget?: number | undefined;
  on_permanent_failure: 'dlq' | 'drop';
  on_expired: 'dlq' | 'drop';
  backoff: Backoff;
}

/** With no `max_bytes`, the size of the disk decides. */
export type OutboxCap = Omit<Cap, 'max_bytes'> & { max_bytes: number | undefined };

/** One running sender, as one route reaches it. */
export interface Target {
  sender_id: string;
  transport: string;
  kind: SenderKind;
  through_outbox: boolean;
  cap: OutboxCap;
  /** Where a stream is served, if the config says. */
  path?: string | undefined;
}

export interface Binding {
  id: string;
  /** The sender as the config names it. A transport may split it into several targets. */
  sender_id: string;
  /** A template. */
  address: string;
  /** The topic filters that `{#}` and `{+1}` in the address refer to. */
  filters?: string[] | undefined;
  /** Set on each message, so that they travel with it through the outbox. */
  overrides?: { qos?: QoS; retained?: boolean } | undefined;
  /** A flow's destination as the file names it, such as `remote central`. */
  label?: string | undefined;
  /** Each of its messages calls for a person's attention, so alerts are gathered into digests for it. */
  for_people?: true | undefined;
  targets: Target[];
}

export interface BindingRule {
  binding_id: string;
  match: Condition[];
}

/** How a route chooses among its bindings. */
export type Choice =
  | { type: 'fixed'; binding_ids: string[] }
  | { type: 'header'; header: string; by_value: Record<string, string>; fallback: string | undefined }
  | { type: 'rules'; rules: BindingRule[]; every_match: boolean; fallback: string | undefined };

export interface StepConfig {
  /** The name of its folder in `steps/`. */
  type: string;
  options: unknown;
  /** The options in a few words. */
  summary: string;
}

export interface RouteConfig {
  id: string;
  receiver_id: string;
  /** Which of its receiver's messages it takes. Default: all. */
  topics?: TopicSelection | undefined;
  /** Set if the file wrote it as a flow: its place in the list, from 1, and its source in the file's words. */
  flow?: { number: number; from: string } | undefined;
  steps?: StepConfig[] | undefined;
  bindings: Binding[];
  choice: Choice;
  policy: Policy;
}

/** A receiver, as the routes see it. */
export interface RouteSource {
  id: string;
  /** When a store is full: refuse the publisher, or leave the upstream waiting and deliver once there is room. */
  when_full: 'refuse' | 'wait';
  /** Its messages are on the bus before it gets them. */
  announced: boolean;
  /** The MQTT filters that it subscribes to, if that is how it chooses messages. */
  filters: string[] | undefined;
}

export interface Routing {
  sources: RouteSource[];
  routes: RouteConfig[];
  /** By BASE, the sender that drains an outbox named BASE or BASE~… whose own sender is gone. */
  heirs?: Record<string, string> | undefined;
  /** For stored messages whose route is gone. */
  default_policy: Policy;
  dead_letters: {
    cap: Cap;
    /** Only the dead letters of an outage that are younger than this go again by themselves. Undefined: all do. */
    redrive_window: number | undefined;
  };
}

export const rulesOf = ({ choice }: RouteConfig): readonly BindingRule[] =>
  choice.type === 'rules' ? choice.rules : [];
