import { structuredPatch } from 'diff';
import type { VNode } from 'preact';
import { useMemo, useRef } from 'preact/hooks';
import type { ShownProblem } from '../../../features/admin/shapes.ts';
import { sentence } from '../format.ts';

/** As in the stylesheet. */
const LINE_HEIGHT = 22;
const DIFF_TIMEOUT_MS = 2000;
const LINE_KINDS: Readonly<Record<string, string>> = { '+': 'added', '-': 'removed' };

/** A text area ends every line with LF, whatever it was given. */
export const asEdited = (text: string): string => text.replaceAll('\r\n', '\n');

interface EditorProps {
  text: string;
  problems: readonly ShownProblem[];
  onInput(text: string): void;
}

export function Editor({ text, problems, onInput }: EditorProps): VNode {
  const area = useRef<HTMLTextAreaElement>(null);
  const frame = useRef<HTMLDivElement>(null);
  const lines = text.split('\n');

  function jumpTo({ line = 1, column = 1 }: ShownProblem): void {
    const offset = lines.slice(0, line - 1).reduce((sum, { length }) => sum + length + 1, column - 1);
    area.current?.setSelectionRange(offset, offset);
    area.current?.focus({ preventScroll: true });
    frame.current?.scrollTo(0, (line - 5) * LINE_HEIGHT);
  }

  return (
    <>
      <div ref={frame} class="card editor">
        <div>
          {problems.map(({ line }, index) => line && <mark key={index} style={{ '--line-number': line }} />)}
          <pre aria-hidden="true">{lines.map((_, index) => index + 1).join('\n')}</pre>
          <textarea
            ref={area}
            aria-label="bridge.yaml"
            aria-invalid={problems.length > 0}
            rows={lines.length + 1}
            wrap="off"
            spellcheck={false}
            autocapitalize="off"
            value={text}
            onInput={(event) => onInput(event.currentTarget.value)}
          />
        </div>
      </div>
      {problems.length > 0 && (
        <div class="problems" role="alert">
          {problems.map((problem, index) => (
            <button key={index} type="button" onClick={() => jumpTo(problem)}>
              {problem.line && <strong>Line {problem.line} </strong>}
              {problem.line ? problem.message : sentence(problem.message)}
            </button>
          ))}
        </div>
      )}
    </>
  );
}

export function Difference({ from, to }: { from: string; to: string }): VNode {
  const hunks = useMemo(
    () => structuredPatch('', '', from, to, '', '', { context: 3, timeout: DIFF_TIMEOUT_MS })?.hunks,
    [from, to],
  );
  if (!hunks) return <p>Too much differs to show.</p>;
  if (hunks.length === 0) return <p>The running config stays as it is.</p>;
  return (
    <div class="difference">
      {hunks.map(({ newStart, lines }) => (
        <div key={newStart}>
          <small>From line {newStart}</small>
          {lines.map((line, index) => (
            <pre key={index} class={LINE_KINDS[line.charAt(0)]}>{`${line.charAt(0)} ${line.slice(1)}`}</pre>
          ))}
        </div>
      ))}
    </div>
  );
}
