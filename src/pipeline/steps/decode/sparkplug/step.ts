import type { Message } from '../../../../core/message.ts';
import { payloadOf, rewritten } from '../../payloads.ts';
import type { Step } from '../../step.ts';
import { Birth, Births } from './births.ts';
import { decodePayload, type Metric } from './payload.ts';
import { metricValue } from './values.ts';

/** A centre may have put a site's prefix before it. */
const TOPIC =
  /(?:^|\/)spBv1\.0\/([^/]+)\/(?:(N(?:BIRTH|DATA|DEATH|CMD))\/([^/]+)|(D(?:BIRTH|DATA|DEATH|CMD))\/([^/]+)\/([^/]+))$/;
/** A host application's state, which is JSON already. */
const HOST_STATE = /(?:^|\/)spBv1\.0\/STATE\/[^/]+$/;
/** An alias of two bytes can stand for a long name. */
const MAX_NAMES_LENGTH = 8 << 20;

interface Reading {
  name: string;
  timestamp: number | undefined;
  value: unknown;
}

const numberOf = (digits: string | undefined): number | undefined =>
  digits === undefined ? undefined : Number(digits);

function bdSeqIn(metrics: readonly Metric[]): unknown {
  const metric = metrics.find(({ name }) => name === 'bdSeq');
  return metric && metricValue(metric, undefined);
}

function sortMetrics(all: readonly Metric[], birth: Birth | undefined): object {
  const current = new Map<string, Reading>();
  const history: Reading[] = [];
  const unresolved: object[] = [];
  let namesLength = 0;
  for (const metric of all) {
    const born = birth?.find(metric);
    const name = metric.name || born?.name;
    const [timestamp, value] = [numberOf(metric.timestamp), metricValue(metric, born)];
    // Without its type, an integer may be a negative one that reads as billions.
    const untyped = !metric.datatype && !born?.datatype && (metric.int ?? metric.long ?? metric.bytes) !== undefined;
    if (!name || untyped) {
      unresolved.push({ name, alias: numberOf(metric.alias), timestamp, value });
      continue;
    }
    namesLength += name.length;
    if (namesLength > MAX_NAMES_LENGTH) throw new Error("its metrics' names are over 8 MiB together");
    const older = metric.historical ? { name, timestamp, value } : current.get(name);
    if (older) history.push(older);
    if (!metric.historical) current.set(name, { name, timestamp, value });
  }
  return {
    metrics: Object.fromEntries([...current].map(([name, { value }]) => [name, value])),
    history: history.length > 0 ? history : undefined,
    unresolved: unresolved.length > 0 ? unresolved : undefined,
  };
}

/** Undefined for the will of a connection that the node has already replaced. */
function decode(message: Message, births: Births): Message | undefined {
  const { subject } = message;
  if (message.deletes || HOST_STATE.test(subject)) return message;
  const match = TOPIC.exec(subject);
  if (!match) throw new Error('the subject is not a Sparkplug topic, such as spBv1.0/GROUP/NDATA/NODE');
  const [type, node, device = ''] = match[2] ? match.slice(2, 4) : match.slice(4);
  const key = `${subject.slice(0, match.index)}/${match[1]}/${node}`;
  const { timestamp, seq, metrics = [] } = decodePayload(message.payload);
  let devices: string[] | undefined;
  if (type === 'NDEATH') {
    const [born, dead] = [births.bdSeqOf(key), bdSeqIn(metrics)];
    if (born !== undefined && dead !== undefined && born !== dead) return undefined;
    devices = births.devicesOf(key);
    births.endNode(key);
  }
  if (type === 'NBIRTH') births.startNode(key, bdSeqIn(metrics));
  if (type === 'DDEATH') births.set(key, device, undefined);
  const birth = type?.endsWith('BIRTH') ? new Birth(metrics) : births.of(key, device);
  if (type?.endsWith('BIRTH')) births.set(key, device, birth);
  const decoded = {
    type,
    group: match[1],
    node,
    device: device || undefined,
    state: type?.endsWith('DEATH') ? 'offline' : birth ? 'online' : 'awaiting_birth',
    devices,
    timestamp: numberOf(timestamp),
    seq: numberOf(seq),
    ...sortMetrics(metrics, birth),
  };
  return rewritten(message, payloadOf(decoded));
}

export function create(): Step {
  const births = new Births();
  return {
    once: true,
    process(message, emit) {
      const decoded = decode(message, births);
      return decoded && emit(decoded);
    },
    // A retained birth may be older than the node's current one, so nothing is learnt from it.
    recall: (message, emit) => emit(decode(message, new Births()) as Message),
    remark: ({ subject }) =>
      /\/[ND](DATA|CMD)\//.test(subject)
        ? 'a running gateway names the aliases from the birth that came before'
        : undefined,
  };
}
