/**
 * A map for things that come and go quickly, in the order of their coming. A plain Map keeps what is deleted from it alive
 * until a full collection, because each table that it outgrows still holds its entries and links to the next one. Here
 * only an emptied seat is left behind. Keys are not objects, for the same reason.
 */
export class Roster<Key extends string | number, Member> {
  readonly #seats = new Map<Key, { member: Member | undefined }>();

  get size(): number {
    return this.#seats.size;
  }

  get(key: Key): Member | undefined {
    return this.#seats.get(key)?.member;
  }

  set(key: Key, member: Member): void {
    const seat = this.#seats.get(key);
    if (seat) seat.member = member;
    else this.#seats.set(key, { member });
  }

  delete(key: Key): boolean {
    const seat = this.#seats.get(key);
    if (seat) seat.member = undefined;
    return this.#seats.delete(key);
  }

  *values(): Generator<Member> {
    for (const { member } of this.#seats.values()) yield member as Member;
  }
}
