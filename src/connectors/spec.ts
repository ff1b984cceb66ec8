import type * as z from 'zod';
import type { BrokerConfig } from '../broker/config.ts';
import type { HttpConfig } from '../http/config.ts';
import type { RouteSource, SenderKind } from '../pipeline/model.ts';

export type PartKind = 'session' | 'receiver' | 'sender';

export type KeyPath = readonly (string | number)[];

interface Declared<Options> {
  id: string;
  transport: string;
  options: Options;
}

export interface SessionConfig<Options = unknown> extends Declared<Options> {
  /** When the file is silent: persistent if a receiver uses the session, otherwise ephemeral. */
  session_mode: 'ephemeral' | 'persistent' | 'exclusive';
  /** Whether any receiver uses the session. */
  receives: boolean;
}

export interface ReceiverConfig<Options = unknown, Topic = unknown> extends Declared<Options> {
  session_id: string | undefined;
  topics: Topic[];
}

export interface SenderConfig<Options = unknown> extends Declared<Options> {
  session_id: string | undefined;
  /** The id in the file. It differs from `id` only for a sender that `split` made several. */
  declared_id: string;
}

/** Reports a mistake at a path below the part being checked, such as `['options', 'path']`. */
export type Report = (path: KeyPath, message: string) => void;

/** What a check may compare a part with. */
export interface Surroundings {
  http: HttpConfig;
  broker: BrokerConfig | undefined;
  sessions: SessionConfig[];
  receivers: ReceiverConfig[];
  senders: SenderConfig[];
}

/** Cross-checks one valid part against the rest of the file, whose invalid parts are left out. No I/O. */
export type Check<Part> = (part: Part, report: Report, config: Surroundings) => void;

/**
 * What a transport accepts in bridge.yaml. It imports no driver. Absent `options` are parsed as `{}`; objects are strict,
 * every key has a `.describe()`, and what a schema outputs is plain data, which a reload compares.
 */
export interface TransportSpec {
  /** Present if receivers and senders of this transport need a `session_id`. */
  session?: {
    options: z.ZodType;
    check?: Check<SessionConfig<never>>;
  };
  receiver?: {
    options: z.ZodType;
    /** One entry of `topics`. Absent: the receiver takes no topics. */
    topic?: z.ZodType;
    /** Each `topic` is an MQTT filter. */
    filtersTopics?: true;
    /** Its source puts its messages on the bus. */
    announced?: true;
    whenFull: RouteSource['when_full'];
    check?: Check<ReceiverConfig<never, never>>;
  };
  sender?: {
    options: z.ZodType;
    /** A route to a remote sender uses the outbox unless it says otherwise. */
    kind: SenderKind;
    /** Makes one declared sender several, each with its own outbox, named `<id>/<name>`. Undefined leaves it whole. */
    split?: (options: never) => { name: string; options: unknown }[] | undefined;
    check?: Check<SenderConfig<never>>;
    /** What to mask in logs and the status, beyond the keys whose names say that they are secret. */
    secrets?: (options: never) => string[];
    /** Whether what it sends is read by people. */
    forPeople?: (options: never) => boolean;
    /** Set if its options say where a message goes. This template then stands in for a binding's address. */
    impliedAddress?: (options: never) => string;
    /** Why a binding cannot have this address, if it cannot. It may still hold `{placeholders}`. */
    checkAddress?: (address: string, sender: SenderConfig<never>) => string | undefined;
  };
}
