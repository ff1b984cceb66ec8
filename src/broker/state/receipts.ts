import type { Pending } from '../../core/contracts.ts';
import type { SessionRecords } from './session-records.ts';

export const RECEIPT_BYTES = 40;

interface Receipt {
  readonly delivered: Pending;
  /** Whether its packet id is in the store. */
  readonly saved: boolean;
}

const DELIVERED: Receipt = { delivered: undefined, saved: false };

export interface ReceiptContext {
  readonly records: SessionRecords;
  readonly memory: { bytes: number };
  hurry(): void;
}

/** The QoS 2 messages that a client has published and not yet released, so that a repeat is not delivered again. */
export class Receipts {
  readonly #clientId: string;
  readonly #context: ReceiptContext;
  readonly #byId = new Map<number, Receipt>();

  constructor(clientId: string, context: ReceiptContext) {
    this.#clientId = clientId;
    this.#context = context;
  }

  get size(): number {
    return this.#byId.size;
  }

  get(packetId: number): Receipt | undefined {
    return this.#byId.get(packetId);
  }

  restore(packetId: number): void {
    this.#set(packetId, { delivered: undefined, saved: true });
  }

  /** The packet id is stored only along with its message: one that went to streams alone leaves no trace on flash. */
  add(packetId: number, delivered: Pending, persistent: boolean): Pending {
    if (!delivered) {
      this.#set(packetId, DELIVERED);
      return undefined;
    }
    const receipt = { saved: persistent, delivered: persistent ? this.#save(packetId, delivered) : delivered };
    this.#set(packetId, receipt);
    receipt.delivered.catch(() => {
      if (this.#byId.get(packetId) === receipt) void this.remove(packetId);
    });
    return receipt.delivered;
  }

  /** The client waits for its PUBCOMP, so the write is hurried. */
  remove(packetId: number): Pending {
    const receipt = this.#byId.get(packetId);
    if (!receipt) return undefined;
    this.#byId.delete(packetId);
    this.#context.memory.bytes -= RECEIPT_BYTES;
    if (!receipt.saved) return undefined;
    const removal = this.#context.records.removeHandshake(this.#clientId, 'received', packetId);
    this.#context.hurry();
    return removal;
  }

  clear(): void {
    for (const packetId of this.#byId.keys()) void this.remove(packetId);
  }

  /** A packet id that reached the disk before its message was safe would make a crash lose the message. */
  #save(packetId: number, delivered: Promise<void>): Promise<void> {
    const { records } = this.#context;
    const put = (): Promise<void> => records.putHandshake(this.#clientId, 'received', packetId);
    // A commit has one promise, so the message is in this same commit, and a crash cannot repeat it either.
    if (put() === delivered) return delivered;
    void records.removeHandshake(this.#clientId, 'received', packetId);
    return delivered.then(() => (this.#byId.has(packetId) ? put() : undefined));
  }

  #set(packetId: number, receipt: Receipt): void {
    if (!this.#byId.has(packetId)) this.#context.memory.bytes += RECEIPT_BYTES;
    this.#byId.set(packetId, receipt);
  }
}
