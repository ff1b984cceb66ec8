export const MAX_IN_FLIGHT = 1000;
/** One more serves the SUBSCRIBE or UNSUBSCRIBE, and another the send that starts as an id is being freed. */
export const HIGHEST_PACKET_ID: number = MAX_IN_FLIGHT + 2;

/** Packet ids from one small range, so that a later run knows every id that this one can have left unfinished. */
export class PacketIds {
  readonly #free = Array.from({ length: HIGHEST_PACKET_ID }, (_, index) => HIGHEST_PACKET_ID - index);
  #last: number | null = null;

  allocate(): number | null {
    this.#last = this.#free.pop() ?? null;
    return this.#last;
  }

  deallocate(id: number): void {
    this.#free.push(id);
  }

  getLastAllocated(): number | null {
    return this.#last;
  }

  // These two serve a client that reconnects, and each of ours connects once.
  register(): boolean {
    return false;
  }

  clear(): void {}
}
