import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { sentence } from '../format.ts';

interface Toast {
  text: string;
  tone: 'good' | 'bad';
}

let show: ((toast: Toast) => void) | undefined;

export function toast(text: string, tone: Toast['tone'] = 'good'): void {
  show?.({ text, tone });
}

export function Toasts(): VNode {
  const [current, setCurrent] = useState<Toast>();
  show = setCurrent;
  useEffect(() => {
    const timer = setTimeout(() => setCurrent(undefined), current?.tone === 'bad' ? 10_000 : 4000);
    return () => clearTimeout(timer);
  }, [current]);
  return (
    <div class="toasts" role="status">
      {current && <p class={current.tone}>{sentence(current.text)}</p>}
    </div>
  );
}
