// Everything that leans on the insides of net.Socket. test/broker/wire.test.ts fails if any of it moves.
import { writeSync, writevSync } from 'node:fs';
import { Socket } from 'node:net';
import type { Duplex } from 'node:stream';

interface Insides {
  _handle: { fd: number; useUserBuffer(buffer: Buffer): void } | null;
  [field: symbol]: unknown;
}

const ONREAD_FIELDS = ['kBuffer', 'kBufferGen', 'kBufferCb'];
let onreadFields: (symbol | undefined)[] | undefined;

/**
 * Node's `onread` option, which it offers only for a socket that dials out. Without it every read allocates 64 KiB.
 * `next` gives the place for the following read. False means that the stream goes on emitting `data`.
 */
export function readInto(stream: Duplex, next: () => Buffer, filled: (bytes: number, buffer: Buffer) => void): boolean {
  if (!(stream instanceof Socket) || stream.connecting) return false;
  const insides = stream as unknown as Insides;
  onreadFields ??= ONREAD_FIELDS.map((name) =>
    Object.getOwnPropertySymbols(stream).find(({ description }) => description === name),
  );
  const [buffer, generator, callback] = onreadFields;
  if (!buffer || !generator || !callback || !insides._handle?.useUserBuffer) return false;
  const first = next();
  insides[buffer] = first;
  insides[generator] = next;
  insides[callback] = filled;
  insides._handle.useUserBuffer(first);
  return true;
}

/** The descriptor of a plain TCP socket that has nothing queued, or -1. Ask for each write: descriptors are reused. */
export function idleDescriptor(stream: Duplex): number {
  if (stream.writableLength > 0 || stream.constructor !== Socket) return -1;
  return (stream as unknown as Insides)._handle?.fd ?? -1;
}

/**
 * Returns how many bytes the kernel took. It spares a write its request object and its tick. After any error it returns
 * 0, and the stream, given the same bytes, waits or fails in its usual way.
 */
export function writeNow(descriptor: number, bytes: Buffer | Buffer[], length: number): number {
  try {
    return Array.isArray(bytes) ? writevSync(descriptor, bytes) : writeSync(descriptor, bytes, 0, length);
  } catch {
    return 0;
  }
}
