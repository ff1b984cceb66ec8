import { printable } from '../core/display.ts';

export type Cell = string | number | boolean | undefined | null;

export interface OutputOptions {
  json?: boolean | undefined;
}

export const JSON_FLAG = ['--json', 'print JSON, for scripts'] as const;

/** Aligned columns. Pass no headings for a list of names and values. */
export function table(headings: readonly string[], rows: readonly (readonly Cell[])[]): string {
  const lines = (headings.length > 0 ? [headings, ...rows] : rows).map((row) =>
    row.map((cell) => printable(String(cell ?? '-'))),
  );
  const widths: number[] = [];
  for (const line of lines) {
    for (const [column, cell] of line.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  }
  const align = (line: string[]): string => line.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ');
  return lines.map((line) => align(line).trimEnd()).join('\n');
}

/** Prints the value as JSON under `--json`, and otherwise what `render` makes of it. */
export function print<T>(options: OutputOptions, value: T, render: (value: T) => string): void {
  console.log(options.json ? JSON.stringify(value, null, 2) : render(value));
}
