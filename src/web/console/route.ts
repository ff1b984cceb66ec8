import { useState } from 'preact/hooks';
import { useWindowEvent } from './hooks.ts';

/** A place in the console, as `#/page/argument/…`. */
export function link(...segments: string[]): string {
  return `#/${segments.map(encodeURIComponent).join('/')}`;
}

export function go(...segments: string[]): void {
  location.hash = link(...segments);
}

function currentSegments(): string[] {
  try {
    return location.hash.split('/').slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
}

export function useRoute(): string[] {
  const [segments, setSegments] = useState(currentSegments);
  useWindowEvent('hashchange', () => setSegments(currentSegments()));
  return segments;
}
