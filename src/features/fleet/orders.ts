// An order is a 64-byte Ed25519 signature, one line of JSON, and for a config its gzipped text.
import { createHash, type KeyObject, sign, verify } from 'node:crypto';
import { parsePublicKey } from './keys.ts';
import type { OrderKind } from './topics.ts';

/** What a site's link and a gateway's broker both take by default. */
export const MAX_ORDER_BYTES = 1 << 20;
const SIGNATURE_BYTES = 64;
/** Signed too, so that nothing else that the key has signed is an order. */
const CONTEXT = Buffer.from('edgebridge fleet order 1\n');

interface Addressed<Kind extends OrderKind> {
  kind: Kind;
  site: string;
  /** Higher than that of every order of this kind before it. */
  sequence: number;
  /**
   * Set if `sequence` was made from what the site's status claimed. Nobody signs a status, so the order holds only if
   * the claim is true. A broker could otherwise have an order signed that outranks those to come.
   */
  after?: number | undefined;
}

export interface ConfigHeader extends Addressed<'config'> {
  /** SHA-256, of the config in the order and of the one that the site was seen to run. */
  config: string;
  base?: string | undefined;
  /** `base` may be replaced even though it was edited on the box. */
  overwrite?: boolean | undefined;
}

export interface UpdateHeader extends Addressed<'update'> {
  url: string;
  bytes: number;
  sha256: string;
  allow_older?: boolean | undefined;
}

export type Header = ConfigHeader | UpdateHeader;

export interface Order<Own extends Header = Header> {
  id: string;
  header: Own;
  body: Buffer;
  /** The trusted key that signed it. */
  key: string;
}

export function orderId(payload: Buffer): string {
  return createHash('sha256').update(payload).digest('hex').slice(0, 16);
}

export function signOrder(header: Header, body: Buffer, privateKey: KeyObject): Buffer {
  const content = Buffer.concat([Buffer.from(`${JSON.stringify(header)}\n`), body]);
  return Buffer.concat([sign(null, Buffer.concat([CONTEXT, content]), privateKey), content]);
}

/** Throws unless a trusted key signed it for this site and topic. Nothing in it is read before that is known. */
export function openOrder(payload: Buffer, to: { site: string; kind: OrderKind; keys: readonly string[] }): Order {
  const [signature, content] = [payload.subarray(0, SIGNATURE_BYTES), payload.subarray(SIGNATURE_BYTES)];
  const signed = Buffer.concat([CONTEXT, content]);
  const key = to.keys.find((trusted) => verify(null, signed, parsePublicKey(trusted), signature));
  if (!key) throw new Error("it is not signed by any of the site's fleet.trusted_keys");
  const end = content.indexOf('\n');
  const header: Header = JSON.parse(content.toString('utf8', 0, end));
  if (header.site !== to.site) throw new Error('it was signed for another site');
  if (header.kind !== to.kind) throw new Error('it was signed for another topic');
  return { id: orderId(payload), header, body: content.subarray(end + 1), key };
}

/** The sender's clock numbers its orders, unless the site says that it has taken a later one. */
export function nextSequence(now: number, claimed = 0): Pick<Header, 'sequence' | 'after'> {
  return now > claimed ? { sequence: now } : { sequence: claimed + 1, after: claimed };
}

export function isNewer({ sequence, after }: Header, last = 0): boolean {
  return sequence > last && (after ?? last) === last;
}
