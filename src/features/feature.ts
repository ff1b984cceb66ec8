import type * as z from 'zod';
import type { Check } from '../connectors/spec.ts';
import type { Lifecycle } from '../core/contracts.ts';
import type { Authenticator } from '../http/access.ts';
import type { Endpoint } from '../http/endpoint.ts';
import type { Offers } from './offers.ts';

/**
 * Something that the gateway does besides routing. It is made when a config first turns it on, is prepared with its
 * section on every reload, and is stopped when a config drops that section, or the reload that made it fails.
 */
export interface Feature<Section = undefined> extends Lifecycle<Section>, Partial<Offers> {
  readonly endpoints?: readonly Endpoint[];
  /** A further way for a request to get in. */
  readonly authenticate?: Authenticator;
  /** For a backup: writes a consistent copy of its own file to this folder, under the file's name. */
  copyDataTo?(folder: string): Promise<void>;
  /** What to tell someone who has started the gateway in a terminal. */
  greeting?(adminUrl: string): string;
}

/** What a feature accepts in bridge.yaml. The schema's output is plain data, and every key has a `.describe()`. */
export interface FeatureSpec {
  schema: z.ZodType;
  check?: Check<never>;
}
