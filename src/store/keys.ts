import type { Key } from './overlay.ts';

/** How the keys of store.mdb begin. The first three kinds go on with a log's id or a table's name. */
export const ENTRY_PREFIX = 'e';
export const HEADER_PREFIX = 'h';
const ROW_PREFIX = 't';

export const FORMAT_KEY = 'format';
export const CLOCK_KEY = 'clock';
/** The journal's current generation. A store that was closed cleanly has none. */
export const GENERATION_KEY = 'journal';
export const PARITY_KEY = 'parity';
/** The report of the last repair. */
export const REPAIR_KEY = 'repair';

export const isEntryKey = (key: Key): boolean => key[0] === ENTRY_PREFIX;

export const isLogKey = (key: Key): boolean => isEntryKey(key) || key[0] === HEADER_PREFIX;

export const rowPrefixOf = (table: string): string => `${ROW_PREFIX}${table}\0`;
