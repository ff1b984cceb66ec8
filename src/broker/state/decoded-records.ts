import { Publication } from './publication.ts';

const MOST_BYTES = 6 * 1024 * 1024;
const KEPT_FOR_MS = 2000;

const decoded = new Map<string, Publication>();
let bytes = 0;

function forget(): void {
  decoded.clear();
  bytes = 0;
}

/** A retained message's record, decoded once for all the clients that ask within a moment, as after a power cut. */
export function publicationOf(record: string): Publication {
  const known = decoded.get(record);
  if (known) return known;
  const { publication } = Publication.decode(record);
  if (bytes > MOST_BYTES) return publication;
  if (decoded.size === 0) setTimeout(forget, KEPT_FOR_MS).unref();
  decoded.set(record, publication);
  bytes += publication.weight;
  return publication;
}
