// Limits that both schemas and running code need, kept apart so that the gateway need not load the schemas.

export const MAX_CONFIG_BYTES = 2 << 20;
export const MIN_KEY_LENGTH = 16;

/** A key copied from an example is known to everyone who has read that example. */
export const isPlaceholderKey = (key: string): boolean => /^change[-_ ]?me/i.test(key);

/** How many dead letters one request may name. */
export const MAX_DEAD_LETTER_IDS = 1000;
