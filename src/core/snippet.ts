// Fixed text is put down eight bytes at a time. For pieces this short, a call to copy or convert them
// costs several times as much.

/** A snippet may write this far past its end, so what follows it must be written afterwards. */
export const OVERRUN_BYTES = 7;

const scratch = Buffer.allocUnsafeSlow(64);

/** Up to 56 characters of ASCII. */
export class Snippet {
  readonly length: number;
  /** Eight bytes of ASCII never read as a NaN, whose bits a copy might change. */
  readonly #words: number[] = [];

  constructor(text: string) {
    this.length = text.length;
    scratch.write(text + ' '.repeat(OVERRUN_BYTES), 'latin1');
    for (let at = 0; at < text.length; at += 8) this.#words.push(scratch.readDoubleLE(at));
  }

  /** Returns where it ends. */
  put(target: DataView, at: number): number {
    const words = this.#words;
    for (let index = 0; index < words.length; index++) target.setFloat64(at + 8 * index, words[index] as number, true);
    return at + this.length;
  }
}

const TWO_DIGITS = Uint16Array.from({ length: 100 }, (_, n) => 0x3030 + Math.floor(n / 10) * 0x100 + (n % 10));

/** Text that ends in a number. For a count, it is made once for each hundred. */
export class CountedSnippet {
  readonly #textOf: (count: number) => string;
  #hundred = Number.NEGATIVE_INFINITY;
  #start = new Snippet('');

  constructor(textOf: (count: number) => string) {
    this.#textOf = textOf;
  }

  put(target: DataView, at: number, count: number): number {
    if (count < 100 || !Number.isSafeInteger(count)) return new Snippet(this.#textOf(count)).put(target, at);
    if (!(count >= this.#hundred && count < this.#hundred + 100)) {
      this.#hundred = count - (count % 100);
      this.#start = new Snippet(this.#textOf(count).slice(0, -2));
    }
    const end = this.#start.put(target, at);
    target.setUint16(end, TWO_DIGITS[(count - this.#hundred) | 0] as number);
    return end + 2;
  }
}
