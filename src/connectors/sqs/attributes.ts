import { ID_HEADER, TIME_HEADER } from '../../core/identity.ts';

/** The message attributes that the gateway itself writes and reads. `Subject` is GoBridge's name. */
export const ATTRIBUTE = {
  subject: 'Subject',
  id: ID_HEADER,
  time: TIME_HEADER,
  encoding: 'x-bridge.encoding',
  overflow: 'x-bridge.overflow',
} as const;

/** The JSON in the overflow attribute. */
export interface OverflowAttribute {
  subject?: string;
  id?: string;
  time?: string;
  headers?: Record<string, string>;
}
