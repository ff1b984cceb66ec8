// rhea builds whatever the bytes announce, and ten can announce four billion nulls. It also reads past wrong sizes,
// which a consumer's library may rely on. So everything is walked here first, without building it.

export const MAX_DEPTH = 32;
/** rhea makes an object of each. */
const MAX_VALUES = 200_000;
/** Elements of an array may have no bytes of their own. */
const SPARE_VALUES = 64;
const DESCRIBED = 0x00;
/** By the high half of a format code, from 0x4 on. From 0xa on it is the width of the size. */
const WIDTHS = [0, 1, 2, 4, 8, 16, 1, 4, 1, 4, 1, 4];
const [FIXED, VARIABLE, COMPOUND, ARRAY] = [0x4, 0xa, 0xc, 0xe];

/** Walks the encoded values of one frame or message. */
export class ValueChecker {
  readonly #bytes: Buffer;
  #values = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  /** Where the value that starts here ends. Throws if it is malformed or past a limit. */
  skip(start: number, depth = 0): number {
    this.#count(1);
    const codeAt = this.#skipDescriptors(start, depth);
    return this.#skipData(this.#read(codeAt, 1), codeAt + 1, depth);
  }

  #skipDescriptors(start: number, depth: number): number {
    let at = start;
    while (this.#read(at, 1) === DESCRIBED) {
      if (this.#read(at + 1, 1) === DESCRIBED) throw new Error('a descriptor has a descriptor');
      at = this.skip(at + 1, depth);
    }
    return at;
  }

  #skipData(code: number, start: number, depth: number): number {
    const kind = code >> 4;
    const width = WIDTHS[kind - FIXED];
    if (width === undefined) throw new Error(`0x${code.toString(16)} is no format code`);
    const end = start + width + (kind >= VARIABLE ? this.#read(start, width) : 0);
    if (end > this.#bytes.length) throw new Error('a value is cut short');
    // The empty list has a code of its own, among those of fixed width.
    if ((kind >= COMPOUND || code === 0x45) && depth >= MAX_DEPTH)
      throw new Error(`it nests more than ${MAX_DEPTH} deep`);
    if (kind < COMPOUND) return end;

    let count = this.#read(start + width, width);
    let at = start + 2 * width;
    if (kind >= ARRAY) {
      this.#count(count);
      at = this.#skipDescriptors(at, depth + 1);
      const element = this.#read(at++, 1);
      for (; count > 0; count--) at = this.#skipData(element, at, depth + 1);
    } else {
      for (; count > 0; count--) at = this.skip(at, depth + 1);
    }
    if (at !== end) throw new Error('a list, map or array is not of the size that it gives');
    return end;
  }

  #count(values: number): void {
    this.#values += values;
    if (this.#values > this.#bytes.length + SPARE_VALUES) throw new Error('it announces more values than it holds');
    if (this.#values > MAX_VALUES) throw new Error(`it holds more than ${MAX_VALUES} values`);
  }

  #read(at: number, width: number): number {
    if (at + width > this.#bytes.length) throw new Error('a value is cut short');
    return width === 1 ? (this.#bytes[at] as number) : this.#bytes.readUInt32BE(at);
  }
}
