export type Cell = string | number | boolean | undefined | null;

export interface OutputOptions {
  json?: boolean | undefined;
}

export const JSON_FLAG = ['--json', 'print JSON, for scripts'] as const;

/** Topics and client ids come from devices, and must not be able to drive the terminal. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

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

export function formatBytes(bytes: number): string {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${units[power]}`;
}

export function formatSeconds(seconds: number): string {
  const whole = Math.floor(seconds);
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m${whole % 60}s`;
  if (whole < 86_400) return `${Math.floor(whole / 3600)}h${Math.floor((whole % 3600) / 60)}m`;
  return `${Math.floor(whole / 86_400)}d${Math.floor((whole % 86_400) / 3600)}h`;
}
