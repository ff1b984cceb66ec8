/** The keys that say when an alert fires. It has exactly one. */
export const KINDS = ['above', 'below', 'equals', 'match', 'silent_for', 'gateway'] as const;
