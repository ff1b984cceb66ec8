// A CRC-32 is a polynomial modulo this one, with the coefficient of x^0 in the top bit (RFC 1952, section 8).
const MODULUS = 0xedb88320;
const ONE = 0x80000000;
const X_TO_THE_8 = ONE >>> 8;

function multiply(a: number, b: number): number {
  let product = 0;
  for (let bits = a | 0, term = b | 0; bits !== 0; bits <<= 1) {
    product ^= term & (bits >> 31);
    term = (term >>> 1) ^ (MODULUS & -(term & 1));
  }
  return product;
}

/** The factor by which this many further bytes multiply the checksum of those before them. */
export function shiftFor(bytes: number): number {
  let factor = ONE;
  for (let rest = bytes, square = X_TO_THE_8; rest > 0; rest >>>= 1, square = multiply(square, square)) {
    if (rest & 1) factor = multiply(factor, square);
  }
  return factor;
}

/** The checksum of two runs of bytes together, without reading either. `shift` is `shiftFor` the second's length. */
export const combineCrc32 = (first: number, second: number, shift: number): number => multiply(first, shift) ^ second;
