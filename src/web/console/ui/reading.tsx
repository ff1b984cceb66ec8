import type { VNode } from 'preact';
import { printable } from '../../../core/display.ts';

/** A value in large type, which shrinks to fit instead of losing digits. */
export function Reading({ text, unit = '', stale }: { text: string; unit?: string; stale?: boolean }): VNode {
  return (
    <div class={stale ? 'reading stale' : 'reading'}>
      <p style={{ '--characters': text.length + unit.length / 2 + 1 }}>
        <span>{text}</span> <small>{unit}</small>
      </p>
    </div>
  );
}

/** A topic that breaks over lines after its slashes. */
export function Subject({ subject }: { subject: string }): VNode {
  return (
    <>
      {printable(subject)
        .split('/')
        .map((level, index) => (index === 0 ? level : ['/', <wbr key={index} />, level]))}
    </>
  );
}
