// Text in the CSV of readings. A spreadsheet would run a cell that starts like a formula, and would change one that
// looks like a number or like no value, so such text gets an apostrophe before it. Import takes that off again.

const NEEDS_GUARD = /^\s*[=+\-@']|^[\t\r]|^[\d.]+$|^(?:true|false|n\/?a|#n\/a|null)$/i;
const NEEDS_QUOTES = /[",;\t\r\n]|^\s|\s$/;

export function csvText(text: string): string {
  const guarded = NEEDS_GUARD.test(text) ? `'${text}` : text;
  return NEEDS_QUOTES.test(guarded) ? `"${guarded.replaceAll('"', '""')}"` : guarded;
}

/** The text of a cell that `csvText` guarded, or undefined for any other cell. */
export function guardedText(cell: string): string | undefined {
  return cell.startsWith("'") && NEEDS_GUARD.test(cell.slice(1)) ? cell.slice(1) : undefined;
}
