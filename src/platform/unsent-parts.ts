// What a direct write has left over goes to the stream, which waits for room.
import type { Writable } from 'node:stream';

/** The parts that these bytes did not use up, and how many of them lie in the first. */
export function unsentOf(parts: readonly Buffer[], written: number): { unsent: Buffer[]; skip: number } {
  let [first, skip] = [0, written];
  for (let part = parts[0]; part && skip >= part.length; part = parts[++first]) skip -= part.length;
  return { unsent: parts.slice(first), skip };
}

/** Writes all but the first `skip` bytes, as one. */
export function writeParts(stream: Writable, parts: readonly Buffer[], skip: number, sent?: () => void): void {
  stream.cork();
  for (const [index, part] of parts.entries())
    stream.write(index === 0 ? part.subarray(skip) : part, index === parts.length - 1 ? sent : undefined);
  stream.uncork();
}
