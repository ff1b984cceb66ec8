// Files in the state folder that backups and restores deal with.

export const HISTORY_FILE = 'history.mdb';
/** After a crash, its journals hold the latest readings. */
export const isHistoryData = (name: string): boolean => /^history\.mdb(-journal-\d+)?$/.test(name);
/** A folder with a checked backup that has yet to take effect. */
export const PENDING_RESTORE = 'restore.pending';
/** What became of the last uploaded backup. */
export const LAST_RESTORE = 'last-restore.json';
