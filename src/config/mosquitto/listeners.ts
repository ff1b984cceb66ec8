import { isDeepStrictEqual } from 'node:util';
import { formatAddress, isLoopback } from '../../core/address.ts';
import { type Block, type Line, refuse, wordsOf } from './block.ts';
import type { MosquittoConf } from './conf-file.ts';

/** Each keeps some clients out or apart, so without it the listener would let in more. */
const GUARDS = ['bind_interface', 'mount_point', 'psk_hint', 'tls_engine'];

export interface MosquittoListener {
  block: Block;
  /** The line that opens it, if any does. */
  head: Line | undefined;
  /** Its key in `broker`. */
  key: string;
  address: string;
  loopback: boolean;
  tls: { cert_file: string; key_file: string; client_ca_file?: string; require_client_cert?: true } | undefined;
  /** A certificate's common name is the user name, and passwords do not count. */
  byCertificate: boolean;
}

/** The line that makes a listener stricter than one of the gateway's can be, and why. */
function obstacle(conf: MosquittoConf, block: Block): [Line, string] | undefined {
  const security = conf.securityOf(block);
  const guard = GUARDS.map((key) => block.find(key)).find(Boolean);
  if (guard) return [guard, 'there is no such setting here'];
  const acl = security.find('acl_file');
  if (block.isOn('use_username_as_clientid') && acl && conf.readFileIn(acl).includes('%c'))
    return [block.find('use_username_as_clientid') as Line, "clients would choose what the ACL's %c stands for"];
  const required = block.isOn('require_certificate') && block.find('require_certificate');
  if (!required) return undefined;
  const revoked = block.find('crlfile');
  if (revoked) return [revoked, 'revoked certificates would be admitted'];
  if (!block.find('cafile') || !block.find('certfile')) return [required, 'it needs cafile and certfile'];
  if (block.isOn('use_subject_as_username'))
    return [block.find('use_subject_as_username') as Line, 'only the common name can be the user name'];
  return security.find('password_file') && !block.isOn('use_identity_as_username')
    ? [required, "here a certificate with a user's name logs in without that user's password"]
    : undefined;
}

function readTls(conf: MosquittoConf, block: Block): MosquittoListener['tls'] {
  const [cert, key] = [block.take('certfile'), block.take('keyfile')];
  if (!cert || !key) {
    const stray = cert ?? key ?? block.find('cafile') ?? block.find('capath');
    return stray && refuse(stray, 'a TLS listener needs certfile and keyfile');
  }
  const ca = block.take('cafile');
  const clients = block.takeFlag('require_certificate') && ca && { client_ca_file: conf.pathIn(ca) };
  return {
    cert_file: conf.pathIn(cert),
    key_file: conf.pathIn(key),
    ...(clients && { ...clients, require_client_cert: true }),
  };
}

function readListener(conf: MosquittoConf, block: Block): MosquittoListener | undefined {
  const [listener, portLine, bound] = [block.take('listener'), block.take('port'), block.take('bind_address')];
  const head = listener ?? portLine ?? bound;
  const [port = '1883', written = wordsOf(bound)[0]] = wordsOf(listener ?? portLine);
  if (head && !(/^\d+$/.test(port) && Number(port) <= 65_535)) refuse(head, 'expected a port');
  if (head && Number(port) === 0) return block.leaveAll(head, 'there are no Unix sockets here');
  const [line, reason] = obstacle(conf, block) ?? [];
  if (line) return block.leaveAll(line, `${reason}, so this listener stays closed`);

  const everywhere = wordsOf(block.take('socket_domain'))[0] === 'ipv6' ? '::' : '0.0.0.0';
  const host = written && !written.startsWith('#') ? written : head ? everywhere : '127.0.0.1';
  const tls = readTls(conf, block);
  const protocol = block.take('protocol');
  const websockets = /^websockets\b/i.test(protocol?.value ?? '');
  if (protocol && !websockets && !/^mqtt\b/i.test(protocol.value)) refuse(protocol, 'expected mqtt or websockets');
  return {
    block,
    head,
    key: websockets ? (tls ? 'wss_listen' : 'ws_listen') : tls ? 'tls_listen' : 'listen',
    address: formatAddress({ host, port: Number(port) }),
    loopback: isLoopback(host),
    tls,
    byCertificate: Boolean(block.takeFlag('use_identity_as_username') && tls?.require_client_cert),
  };
}

function clash(conf: MosquittoConf, listener: MosquittoListener, other: MosquittoListener): string | undefined {
  const differ = (key: string): boolean =>
    conf.securityOf(listener.block).find(key)?.value !== conf.securityOf(other.block).find(key)?.value;
  if (listener.key === other.key) return `there is one listener of each kind, and that is ${other.address}`;
  if (listener.tls && other.tls && !isDeepStrictEqual(listener.tls, other.tls))
    return `TLS listeners share their certificates, and those of ${other.address} differ`;
  if (
    other.byCertificate &&
    !other.loopback &&
    listener.loopback &&
    conf.securityOf(listener.block).find('password_file')
  )
    return `its passwords would also count on ${other.address}`;
  const passwordsCount = !listener.byCertificate && !other.byCertificate;
  return differ('acl_file') || (passwordsCount && differ('password_file'))
    ? `listeners share their logins and ACL, and those of ${other.address} differ`
    : undefined;
}

/** The listeners that can be carried over together. Those that devices can reach come first. */
export function readListeners(conf: MosquittoConf): MosquittoListener[] {
  const { defaultListener, listeners } = conf;
  const hasDefault = listeners.length === 0 || defaultListener.find('port') || defaultListener.find('bind_address');
  const wanted = (hasDefault ? [defaultListener, ...listeners] : listeners).flatMap(
    (block) => readListener(conf, block) ?? [],
  );
  const kept: MosquittoListener[] = [];
  for (const listener of wanted.sort((a, b) => Number(a.loopback) - Number(b.loopback))) {
    const reason = kept.map((other) => clash(conf, listener, other)).find(Boolean);
    if (reason) listener.block.leaveAll(listener.head as Line, reason);
    else kept.push(listener);
  }
  return kept;
}
