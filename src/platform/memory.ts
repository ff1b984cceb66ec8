import { totalmem } from 'node:os';

/** What this process may use: the machine's memory, or its control group's limit. */
export const MEMORY_BYTES = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);

/** How much garbage may gather between two full collections: once in the heap, and once in buffers. */
export const GARBAGE_BYTES = Math.max(16 * 1024 * 1024, MEMORY_BYTES / 16);
