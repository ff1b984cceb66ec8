import type { HealthCause, Sender } from '../core/contracts.ts';
import { formatBytes, formatSeconds } from '../core/display.ts';
import { OperatorError } from '../core/errors.ts';
import type { Link } from '../core/link.ts';
import { type ThrottledLog, throttled } from '../platform/log.ts';
import type { DurableLog } from '../store/store.ts';
import { Destination, type DestinationContext } from './destination.ts';
import type { Routing } from './model.ts';
import { OUTBOX_PREFIX } from './outbox.ts';

const WATCH_EVERY_MS = 60_000;

export interface RunningSender {
  readonly part: Sender;
  readonly link: Link;
}

/** Messages that wait for a sender which the config no longer has. */
export interface StrandedBacklog {
  sender_id: string;
  in_outbox: number;
  in_dead_letters: number;
}

const timeOf = (milliseconds: number): string => `${new Date(milliseconds).toISOString().slice(0, 19)}Z`;

/** The destination of every sender, and of every sender that has gone and left messages. */
export class Destinations {
  readonly #context: DestinationContext;
  readonly #byId = new Map<string, Destination>();
  readonly #outageLogs: [senderId: string, log: DurableLog][] = [];
  readonly #warnings: ThrottledLog;
  readonly #warned = new WeakSet<Destination>();
  #watching: NodeJS.Timeout | undefined;

  constructor(context: DestinationContext) {
    this.#context = context;
    this.#warnings = throttled(context.log);
    context.deadLetters.watchOutages((senderId, log) => {
      this.#outageLogs.push([senderId, log]);
      this.#byId.get(senderId)?.redrive(log);
    });
  }

  get all(): Destination[] {
    return [...this.#byId.values()];
  }

  get(senderId: string): Destination | undefined {
    return this.#byId.get(senderId);
  }

  ensure(senderId: string): Destination {
    const destination = this.#byId.get(senderId) ?? new Destination(senderId, this.#context);
    this.#byId.set(senderId, destination);
    return destination;
  }

  configure({ heirs = {}, dead_letters }: Routing, senders: ReadonlyMap<string, RunningSender>): void {
    if (!this.#watching) {
      // A sender that was removed while the gateway was off may have left messages.
      for (const name of this.#context.store.logNames(OUTBOX_PREFIX)) this.ensure(name.slice(OUTBOX_PREFIX.length));
      this.#watching = setInterval(() => this.#logFilling(), WATCH_EVERY_MS).unref();
    }
    for (const id of senders.keys()) this.ensure(id);
    const heirOf = new Map<Destination, Destination | undefined>();
    for (const [id, destination] of this.#byId) {
      const [base = ''] = id.split('~');
      const heirId = !senders.has(id) && !destination.idle && Object.hasOwn(heirs, base) ? heirs[base] : undefined;
      const sender = senders.get(heirId ?? id);
      if (heirId !== undefined) heirOf.set(destination, this.#byId.get(heirId));
      if (dead_letters.redrive_window === 0) destination.stopRedriving();
      if (sender?.part !== destination.retrying.sender) destination.retrying.use(sender?.part, sender?.link);
      if (sender || !destination.idle) continue;
      destination.dispose();
      this.#byId.delete(id);
    }
    for (const destination of this.#byId.values()) {
      const inherited = [...heirOf].flatMap(([earlier, heir]) => (heir === destination ? earlier : []));
      destination.configure(heirOf.get(destination), inherited);
    }
    for (const [senderId, log] of this.#outageLogs) this.#byId.get(senderId)?.redrive(log);
  }

  stranded(): StrandedBacklog[] {
    const ids = new Set([...this.#byId.keys(), ...this.#outageLogs.map(([senderId]) => senderId)]);
    return [...ids].flatMap((sender_id) => {
      const destination = this.#byId.get(sender_id);
      if (destination?.retrying.sender) return [];
      const in_outbox = destination?.outbox.log.count ?? 0;
      const in_dead_letters = this.#outageLogs.reduce(
        (sum, [id, { count }]) => sum + (id === sender_id ? count : 0),
        0,
      );
      return in_outbox + in_dead_letters > 0 ? { sender_id, in_outbox, in_dead_letters } : [];
    });
  }

  /** Makes dead letters of the outbox of a sender that is gone, and resolves with how many. */
  async abandon(senderId: string): Promise<number> {
    const destination = this.#byId.get(senderId);
    if (destination?.retrying.sender)
      throw new OperatorError(`sender ${senderId} is in the config, so its outbox is still being sent`);
    return destination?.abandon() ?? 0;
  }

  *health(): Generator<HealthCause> {
    for (const { sender_id, in_outbox, in_dead_letters } of this.stranded()) {
      const command = in_outbox > 0 ? `dlq collect '${sender_id}'` : `dlq purge --sender '${sender_id}'`;
      const message =
        `the config no longer has sender ${sender_id}, and ${in_outbox + in_dead_letters} messages wait for it: ` +
        `put it back to have them sent, or run: edgebridge ${command}`;
      yield { code: 'sender_removed', message };
    }
    for (const [id, destination] of this.#byId) {
      const filling = describeFilling(destination);
      if (filling) yield { code: 'outbox_filling', message: filling };
      const { record, recent } = destination.overflow;
      if (!record || !recent) continue;
      const span = `between ${timeOf(record.first_at)} and ${timeOf(record.last_at)}`;
      const message = `${record.count} messages for sender ${id} did not fit ${span}, and will not reach it`;
      yield { code: 'outbox_overflow', message };
    }
  }

  close(): void {
    clearInterval(this.#watching);
    for (const { retrying, overflow } of this.#byId.values()) {
      retrying.close();
      overflow.save();
    }
  }

  #logFilling(): void {
    for (const [sender, destination] of this.#byId) {
      const cause = describeFilling(destination);
      if (cause && !this.#warned.has(destination))
        this.#warnings.warn(sender, { sender, cause }, 'an outbox is filling');
      if (cause) this.#warned.add(destination);
      else this.#warned.delete(destination);
    }
  }
}

function describeFilling({ outbox, retrying }: Destination): string | undefined {
  const { bytes, max_bytes, seconds_left, filling } = outbox.fill();
  if (!filling || !retrying.sender) return undefined;
  const held = `the outbox of sender ${retrying.senderId} holds ${outbox.log.count} messages`;
  const left = seconds_left ? `, and at this rate is full in ${formatSeconds(seconds_left)}` : '';
  return `${held}, ${formatBytes(bytes)} of ${formatBytes(max_bytes)}${left}`;
}
