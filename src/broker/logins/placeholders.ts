// The console uses this too, so nothing here may need Node.

/** `%u` is the user name and `%c` the client id. `%%u` and `%%c` are those two characters themselves. */
const PLACEHOLDER = /%(%?)([uc])/g;

export function escapePlaceholders(filter: string): string {
  return filter.replace(/%[uc]/g, '%$&');
}

/** Undefined if a value is missing, or would open topics that the filter does not mean: by a wildcard or a leading `$`. */
export function fillPlaceholders(
  filter: string,
  user: string | undefined,
  clientId: string | undefined,
): string | undefined {
  let usable = true;
  const filled = filter.replace(PLACEHOLDER, (_, escaped: string, letter: string) => {
    if (escaped) return `%${letter}`;
    const value = (letter === 'u' ? user : clientId) ?? '';
    usable &&= /^[^+#]+$/.test(value);
    return value;
  });
  return usable && filled.startsWith('$') === filter.startsWith('$') ? filled : undefined;
}
