import { Acknowledger } from '../../core/acknowledger.ts';
import type { Inlet, Pending } from '../../core/contracts.ts';
import type { Message } from '../../core/message.ts';
import type { Counter } from '../../core/metrics.ts';
import { settledOrAborted } from '../../core/waiting.ts';
import { type ThrottledLog, throttled } from '../../platform/log.ts';
import { PUBACK, PUBREC } from '../../protocol/mqtt/packet-types.ts';
import type { PartContext } from '../connector.ts';
import type { Unroutable } from '../oversized.ts';
import { WindowPump } from '../window-pump.ts';
import type { Inbound, IncomingPublish, MqttConnection } from './connection.ts';
import { READ_AHEAD_BYTES } from './limits.ts';
import type { Replay } from './replays.ts';

const OVERHEAD_BYTES = 400;

/** A message as it arrived, with the reason why it cannot be routed, if there is one. */
export interface Arrival {
  message: Message;
  refusal?: Unroutable | undefined;
  replay?: Replay | undefined;
}

/** One connection's share of the work. */
interface Share {
  readonly connection: MqttConnection;
  readonly acknowledger: Acknowledger<number>;
  /** A message was passed over or failed. Acknowledgements go in order, so only a new connection can go on. */
  broken: boolean;
}

interface Waiting {
  readonly arrival: Arrival;
  readonly share: Share;
  readonly bytes: number;
  /** Set if the broker is owed one: its packet type, then the 16-bit packet id. */
  answer: number | undefined;
}

/** Hands a session's messages to the routes as the window allows, and acknowledges them in order once delivered. */
export class MqttIntake {
  readonly #read: (packet: IncomingPublish) => Arrival;
  readonly #hurry: () => void;
  readonly #warnings: ThrottledLog;
  readonly #dropped: Counter;
  readonly #pump = new WindowPump<Waiting>(
    (inlet, waiting) => this.#hand(inlet, waiting),
    () => this.#afterPump(),
  );
  #share: Share | undefined;

  constructor(
    read: (packet: IncomingPublish) => Arrival,
    { log, metrics }: Pick<PartContext, 'log' | 'metrics'>,
    hurry: () => void,
  ) {
    this.#read = read;
    this.#hurry = hurry;
    this.#warnings = throttled(log);
    this.#dropped = metrics.counter('mqtt_dropped_total', 'QoS 0 messages dropped because the routes were behind.');
  }

  get window(): number | undefined {
    return this.#pump.inlet?.window;
  }

  open(inlet: Inlet): void {
    this.#pump.inlet = inlet;
  }

  /** `resent`: the broker keeps what it was not told is done. Whatever else has been read is delivered now. */
  async close(resent: boolean, deadline: AbortSignal): Promise<void> {
    const { inlet } = this.#pump;
    this.#pump.inlet = undefined;
    this.#pump.keepOnly((waiting) => {
      if (!inlet || (resent && waiting.answer !== undefined)) return true;
      this.#hand(inlet, waiting);
      return false;
    });
    await settledOrAborted(this.#share?.acknowledger.idle(), deadline);
  }

  attach(connection: MqttConnection): Inbound {
    let failed = false;
    const release = (answer: number, error: Error | undefined): void => {
      failed ||= error !== undefined;
      if (!failed) connection.acknowledge(answer >> 16, answer & 0xffff);
      else this.#break(share);
    };
    const share: Share = { connection, acknowledger: new Acknowledger(release, this.#hurry), broken: false };
    return {
      accepted: (resumed) => {
        this.#share = share;
        this.#pump.keepOnly((waiting) => {
          if (resumed && waiting.answer !== undefined) return false;
          waiting.answer = undefined;
          return true;
        });
      },
      receive: (packet) => this.#receive(share, packet),
    };
  }

  #receive(share: Share, packet: IncomingPublish): boolean {
    // QoS 2 comes only under a subscription that another program left in the session.
    const answer = packet.qos === 0 ? undefined : ((packet.qos === 1 ? PUBACK : PUBREC) << 16) | packet.packetId;
    if (answer !== undefined && share.broken) return true;
    const bytes = packet.topic.length + (packet.propertyBlock?.length ?? 0) + packet.payload.length + OVERHEAD_BYTES;
    if (this.#pump.bytes < READ_AHEAD_BYTES) {
      const waiting = { arrival: this.#read(packet), share, bytes, answer };
      if (!this.#pump.offer(waiting)) this.#pump.hold(waiting);
    } else if (answer === undefined) {
      this.#dropped.value++;
      this.#warnings.warn('dropped', { topic: packet.topic }, 'the routes are behind: dropping QoS 0 messages');
    } else {
      this.#warnings.warn('passed', { topic: packet.topic }, 'the routes are behind: leaving messages unacknowledged');
      this.#break(share);
    }
    return this.#pump.bytes < READ_AHEAD_BYTES;
  }

  #hand(inlet: Inlet, { arrival: { message, refusal, replay }, share, answer }: Waiting): void {
    let delivery: Pending;
    if (refusal) delivery = inlet.reject(message, refusal.code, refusal.reason);
    else if (!replay) delivery = inlet.deliver(message);
    else if (replay === 'recall') inlet.recall(message);
    // Brokers clear the flag on a live message, so any empty one may have deleted a retained value.
    if (!refusal && !replay && message.payload.length === 0) inlet.recall(message.with({ retained: true }));
    if (answer !== undefined) share.acknowledger.push(answer, delivery);
    else delivery?.catch(() => this.#dropped.value++);
  }

  #afterPump(): void {
    if (this.#pump.bytes < READ_AHEAD_BYTES) this.#share?.connection.resume();
    if (this.#share?.broken) this.#reconnectWhenDone(this.#share);
  }

  #break(share: Share): void {
    if (share.broken) return;
    share.broken = true;
    this.#reconnectWhenDone(share);
  }

  #reconnectWhenDone(share: Share): void {
    if (this.#pump.length > 0 || !this.#pump.inlet) return;
    const reconnect = (): Promise<void> =>
      share.connection.close(new Error('reconnecting, to have messages sent again'));
    void Promise.resolve(share.acknowledger.idle()).then(reconnect);
  }
}
