import { Refusal } from '../../core/refusal.ts';

/** Packets up to this size pass those that wait, and have a quarter more room, so that devices get through a flood. */
const MODEST_BYTES = 64 * 1024;
const PATROL_MS = 2000;
const LEAST_PROGRESS_BYTES = 16 * 1024;

export const halfSent = (): Refusal =>
  new Refusal('slow_client', 'it left a packet half sent while others waited (broker.max_receive_buffer)');

/** A connection that is in the middle of a large packet. */
export interface Claimant {
  /** How much of the packet has come. */
  readonly received: number;
  /** A claimant that cannot finish without this one. While that holds memory, this one never waits. */
  readonly feeds?: Claimant | undefined;
  /** Its turn has come, and the memory is reserved. */
  granted(): void;
  /** It holds memory that others wait for, and is not filling it. */
  stalled(): void;
}

/**
 * The memory of all that clients have sent and the broker has not finished with: packets half received, packets that
 * wait their turn, and messages not yet acknowledged. When it is full, senders wait.
 */
export class Intake {
  bytes = 0;
  readonly #limit: () => number;
  readonly #holders = new Map<Claimant, { bytes: number; seen: number }>();
  readonly #waiting = new Map<Claimant, number>();
  #patrol: NodeJS.Timeout | undefined;
  #admitting = false;

  constructor(limit: () => number) {
    this.#limit = limit;
  }

  get full(): boolean {
    return this.bytes >= this.#limit();
  }

  /** For bytes that are here already. */
  add(bytes: number): void {
    this.bytes += bytes;
  }

  remove(bytes: number): void {
    this.bytes -= bytes;
    if (this.#waiting.size === 0 || this.#admitting) return;
    this.#admitting = true;
    setImmediate(() => this.#admit());
  }

  /** After a no, the claimant is told when it is granted. */
  reserve(claimant: Claimant, bytes: number): boolean {
    if (this.#holders.has(claimant)) return true;
    if (this.#waiting.has(claimant)) return false;
    if (this.#feedsHolder(claimant) || (this.#fits(bytes) && (bytes <= MODEST_BYTES || this.#waiting.size === 0))) {
      this.#hold(claimant, bytes);
      return true;
    }
    this.#waiting.set(claimant, bytes);
    this.#patrol ??= setTimeout(() => this.#expelStalled(), PATROL_MS).unref();
    return false;
  }

  release(claimant: Claimant): void {
    const bytes = this.#holders.get(claimant)?.bytes ?? 0;
    this.#holders.delete(claimant);
    this.#waiting.delete(claimant);
    this.remove(bytes);
  }

  #feedsHolder({ feeds }: Claimant): boolean {
    return feeds !== undefined && this.#holders.has(feeds);
  }

  #fits(bytes: number): boolean {
    return this.bytes < this.#limit() * (bytes <= MODEST_BYTES ? 1.25 : 1);
  }

  #hold(claimant: Claimant, bytes: number): void {
    this.#holders.set(claimant, { bytes, seen: Number.NEGATIVE_INFINITY });
    this.bytes += bytes;
  }

  #admit(): void {
    this.#admitting = false;
    for (const [claimant, bytes] of [...this.#waiting]) {
      if (!(this.#fits(bytes) || this.#feedsHolder(claimant)) || !this.#waiting.delete(claimant)) continue;
      this.#hold(claimant, bytes);
      claimant.granted();
    }
  }

  #expelStalled(): void {
    this.#patrol = undefined;
    if (this.#waiting.size === 0) return;
    this.#patrol = setTimeout(() => this.#expelStalled(), PATROL_MS).unref();
    for (const [claimant, hold] of this.#holders) {
      if (claimant.received - hold.seen < LEAST_PROGRESS_BYTES) claimant.stalled();
      hold.seen = claimant.received;
    }
  }
}
