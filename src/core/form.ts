/** Not `007`, `1e5` or `+49…`, which are more often ids than numbers. Past 15 digits a reader would round it. */
const PLAIN_NUMBER = /^-?(?:0|[1-9]\d{0,14})(?:\.\d+)?$/;

const jsonOf = (value: string): string => (PLAIN_NUMBER.test(value) ? value : JSON.stringify(value));

/** A form's fields as a JSON object. A number keeps the digits that it came with, and a repeated name gives a list. */
export function formToJson(fields: Iterable<[string, string]>): string {
  const byName = new Map<string, string[]>();
  for (const [name, value] of fields) {
    const earlier = byName.get(name);
    if (earlier) earlier.push(jsonOf(value));
    else byName.set(name, [jsonOf(value)]);
  }
  const members = [...byName].map(([name, all]) => `${JSON.stringify(name)}:${all.length > 1 ? `[${all}]` : all[0]}`);
  return `{${members}}`;
}
