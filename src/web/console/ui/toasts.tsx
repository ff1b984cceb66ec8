import type { VNode } from 'preact';
import { useId, useLayoutEffect } from 'preact/hooks';
import { sentence } from '../format.ts';
import { Shared, useShared } from '../shared.ts';

interface Toast {
  text: string;
  tone: 'good' | 'bad';
}

const SHOWN_MS = { good: 4000, bad: 10_000 };

const current = new Shared<Toast | undefined>(undefined);
const places = new Shared<string[]>([]);

export function toast(text: string, tone: Toast['tone'] = 'good'): void {
  const shown = { text, tone };
  current.value = shown;
  setTimeout(() => {
    if (current.value === shown) current.value = undefined;
  }, SHOWN_MS[tone]);
}

/** A dialog covers all that is outside it, so each has a place for toasts, and the newest place shows them. */
export function Toasts(): VNode {
  const id = useId();
  const shown = useShared(current);
  const isOnTop = useShared(places).at(-1) === id;
  useLayoutEffect(() => {
    // Over a new dialog, good news would seem to be about that.
    if (current.value?.tone === 'good') current.value = undefined;
    places.value = [...places.value, id];
    return () => {
      places.value = places.value.filter((other) => other !== id);
    };
  }, []);
  return (
    <div class="toasts" role="status">
      {shown && isOnTop && <p class={shown.tone}>{sentence(shown.text)}</p>}
    </div>
  );
}
