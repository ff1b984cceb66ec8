import { isIPv6 } from 'node:net';
import { hostname } from 'node:os';
import { formatAddress, isLoopback } from '../../core/address.ts';
import { type Block, type Line, refuse, wordsOf } from './block.ts';
import { flowsOf } from './bridge-topics.ts';
import type { MosquittoConf } from './conf-file.ts';

const SYSTEM_AUTHORITIES = /^\/etc\/ssl\/certs\/?$/;
const TLS_FILES = { ca_cert_file: 'bridge_cafile', cert_file: 'bridge_certfile', key_file: 'bridge_keyfile' };

function obstacle(bridge: Block): [Line, string] | undefined {
  const [psk, folder, start] = ['bridge_psk', 'bridge_capath', 'start_type'].map((key) => bridge.find(key));
  if (psk) return [psk, 'TLS with a pre-shared key is not supported'];
  if (folder && !bridge.find('bridge_cafile') && !SYSTEM_AUTHORITIES.test(folder.value))
    return [folder, 'join its certificates into one file, and name that in bridge_cafile'];
  return start?.value === 'manual' ? [start, 'Mosquitto does not start this bridge'] : undefined;
}

/** Mosquitto takes whatever follows the last colon for the port. */
function serversOf(line: Line): { host: string; port: number }[] {
  const words = wordsOf(line);
  const comment = words.findIndex((word) => word.startsWith('#'));
  return words.slice(0, comment < 0 ? undefined : comment).map((word) => {
    const [, host = word, port = '1883'] = /^\[?(.+?)\]?:(\d+)$/.exec(word) ?? [];
    if (!/^[\w.-]+$/.test(host) && !isIPv6(host)) refuse(line, 'expected HOST or HOST:PORT');
    return { host, port: Number(port) };
  });
}

function tlsOf(conf: MosquittoConf, bridge: Block): object | undefined {
  if (!bridge.find('bridge_cafile') && !bridge.take('bridge_capath')) return undefined;
  const files = Object.entries(TLS_FILES).flatMap(([ours, theirs]) => {
    const line = bridge.take(theirs);
    return line ? [[ours, conf.pathIn(line)]] : [];
  });
  if (!bridge.isOn('bridge_insecure')) bridge.take('bridge_insecure');
  return { ...Object.fromEntries(files), alpn: bridge.take('bridge_alpn')?.value };
}

/** The retained 1 or 0 by which the other broker knows whether the bridge is up. */
function notifications(bridge: Block, clientId: string): object | undefined {
  if (bridge.takeFlag('notifications') === false || bridge.isOn('notifications_local_only')) return undefined;
  bridge.take('notifications_local_only');
  const line = bridge.take('notification_topic');
  if (line) line.note = 'it is published at the other broker only; here, health tells whether the link is up';
  const topic = line?.value ?? `$SYS/broker/connection/${clientId}/state`;
  const state = (payload: string): object => ({ topic, payload, qos: 1, retain: true });
  return { will: state('0'), birth: state('1') };
}

function protocolOf(bridge: Block): string | undefined {
  const line = bridge.take('bridge_protocol_version');
  const version = wordsOf(line)[0]?.toLowerCase();
  const asClient = bridge.takeFlag('try_private') === false;
  if (version === 'mqttv50') return 'v5';
  if (version === 'mqttv311' && asClient) return 'v3.1.1';
  // MQTT 5 does what try_private does: it keeps the retain flag, and sends nothing back.
  if (line) line.note = 'MQTT 5 is tried first, and then 3.1.1';
  return undefined;
}

function remoteOf(conf: MosquittoConf, bridge: Block, connection: Line): object {
  const address = bridge.take('address') ?? refuse(connection, 'this bridge has no address');
  const clean = bridge.takeFlag('cleansession');
  const all = serversOf(address);
  const servers = clean ? all : all.slice(0, 1);
  if (servers.length < all.length) address.note = 'only the first is used, since a kept session lives on one broker';
  const tls = tlsOf(conf, bridge);
  const urls = servers.map((server) => `${tls ? 'mqtts' : 'mqtt'}://${formatAddress(server)}`);
  const client_id = bridge.take('remote_clientid')?.value ?? `${hostname()}.${wordsOf(connection)[0]}`;
  const [username, password] = ['remote_username', 'remote_password'].map((key) => bridge.take(key)?.value);
  const [delay, maxDelay = delay] = wordsOf(bridge.take('restart_timeout')).filter((word) => /^[1-9]\d*$/.test(word));
  return {
    url: urls.length === 1 ? urls[0] : urls,
    client_id,
    username,
    password,
    allow_plaintext_credentials:
      (!tls && (username ?? password) !== undefined && servers.some(({ host }) => !isLoopback(host))) || undefined,
    tls: Object.values(tls ?? {}).some(Boolean) ? tls : undefined,
    protocol_version: protocolOf(bridge),
    session_mode: clean ? 'ephemeral' : undefined,
    keep_alive: bridge.takeLimit('keepalive_interval'),
    reconnect_delay: delay && `${delay}s`,
    reconnect_max_delay: maxDelay && `${maxDelay}s`,
    retain: bridge.takeFlag('bridge_outgoing_retain') === false ? false : undefined,
    ...notifications(bridge, client_id),
  };
}

export function readBridges(conf: MosquittoConf): { remotes: Map<string, object>; flows: object[] } {
  const remotes = new Map<string, object>();
  const flows: object[] = [];
  for (const bridge of conf.bridges) {
    const connection = bridge.take('connection') as Line;
    const [line, reason] = obstacle(bridge) ?? [];
    if (line) {
      bridge.leaveAll(line, `${reason}; the whole bridge is left out`);
      continue;
    }
    const name = (wordsOf(connection)[0] as string).replace(/^[.-]|[^\p{L}\p{N}_.-]/gu, '_').slice(0, 64);
    if (remotes.has(name)) refuse(connection, 'an earlier bridge has this name');
    remotes.set(name, remoteOf(conf, bridge, connection));
    flows.push(...flowsOf(bridge, name));
  }
  return { remotes, flows };
}
