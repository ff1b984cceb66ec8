// What both the schema and the running gateway need, apart from the schema so that the gateway need not load it.

export const MAX_CONFIG_BYTES = 2 << 20;
export const MIN_KEY_LENGTH = 16;

/** A key copied from an example is known to everyone who has read that example. */
export const isPlaceholderKey = (key: string): boolean => /^change[-_ ]?me/i.test(key);
