import { normalize, resolve } from 'node:path';
import { PLACEHOLDER, parseVariables } from '../../core/variables.ts';
import { readSmallText } from '../../platform/configured-file.ts';
import { SHORTEST_MASKED } from '../../platform/log.ts';
import { fromEnvironment, readVariablesFile } from '../../platform/variables.ts';

/** An error may quote a value escaped, or as part of a path. */
const formsOf = (value: string): string[] => [value, normalize(value), JSON.stringify(value).slice(1, -1)];

function valueOrNothing(directory: string, file: string | undefined, name: string): string {
  try {
    if (file !== undefined) return readSmallText(resolve(directory, file));
    return fromEnvironment(name) ?? parseVariables(readVariablesFile(directory)).values.get(name) ?? '';
  } catch {
    // What cannot be read has not been filled in either.
    return '';
  }
}

/**
 * Returns a function that puts a config's placeholders back where a text quotes this box's values for them. Which of
 * them are secrets cannot be told from a config that does not run.
 */
export function valueHider(config: string, directory: string): (text: string) => string {
  const placeholders = new Map([...config.matchAll(PLACEHOLDER)].map((match) => [match[0], match]));
  const swaps = [...placeholders.values()]
    .filter(([, escaped]) => !escaped)
    .flatMap(([placeholder, , file, name = '']) =>
      formsOf(valueOrNothing(directory, file, name).trim()).map((form) => ({ form, placeholder })),
    )
    .filter(({ form }) => form.length >= SHORTEST_MASKED)
    .sort((a, b) => b.form.length - a.form.length);
  return (text) => swaps.reduce((rest, { form, placeholder }) => rest.replaceAll(form, () => placeholder), text);
}
