/** Slots are below this. */
export const SUBJECT_SLOTS = 8192;

/**
 * A Map by subject, for a look-up that every message makes. A message's `subjectSlot` leads straight to its entry, which
 * is several times as quick as hashing. A slot is only a hint: whatever it is, the answer is that of `get`.
 */
export class SubjectMap<Value> extends Map<string, Value> {
  /** A subject and then its value, at a slot's low bits. It grows with the map, so a small map stays small. */
  #bySlot: (string | Value | undefined)[] = [undefined, undefined];
  #filled: number[] = [];

  find(subject: string, slot: number): Value | undefined {
    const bySlot = this.#bySlot;
    const at = (2 * slot) & (bySlot.length - 1);
    // V8 is quicker at a comparison that has only ever met strings.
    if (bySlot[at] !== undefined && bySlot[at] === subject) return bySlot[at + 1] as Value;
    const value = this.get(subject);
    if (value !== undefined && slot > 0) this.#fill(at, subject, value);
    return value;
  }

  override set(subject: string, value: Value): this {
    if (this.has(subject)) this.#emptySlots();
    return super.set(subject, value);
  }

  override delete(subject: string): boolean {
    const had = super.delete(subject);
    if (had) this.#emptySlots();
    return had;
  }

  override clear(): void {
    this.#emptySlots();
    super.clear();
  }

  #fill(at: number, subject: string, value: Value): void {
    const bySlot = this.#bySlot;
    if (bySlot[at] === undefined) this.#filled.push(at);
    else if (bySlot.length / 2 < Math.min(4 * this.size, SUBJECT_SLOTS)) {
      this.#bySlot = Array.from({ length: 2 * bySlot.length });
      this.#filled = [];
      return;
    }
    bySlot[at] = subject;
    bySlot[at + 1] = value;
  }

  #emptySlots(): void {
    for (const at of this.#filled) this.#bySlot[at] = this.#bySlot[at + 1] = undefined;
    this.#filled = [];
  }
}
