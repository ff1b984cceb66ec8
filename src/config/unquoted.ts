/** A number or boolean in a YAML file. It keeps its spelling, since `007` may be meant as text. */
export class Unquoted {
  readonly text: string;
  readonly value: number | bigint | boolean;

  constructor(text: string, value: number | bigint | boolean) {
    this.text = text;
    this.value = typeof value === 'bigint' && Number.isSafeInteger(Number(value)) ? Number(value) : value;
  }

  toString(): string {
    return this.text;
  }
}
