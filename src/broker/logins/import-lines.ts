import { OperatorError } from '../../core/errors.ts';

const PROBLEMS_SHOWN = 10;

/**
 * Gives `read` each line of one of Mosquitto's files, less comments and outer spaces. `read` returns what is wrong with
 * the line, if anything, and any bad line refuses the whole file.
 */
export function readLines(
  fileKind: string,
  text: string,
  read: (line: string, number: number) => string | undefined,
): void {
  const problems = text.split(/\r\n?|\n/).flatMap((untrimmed, index) => {
    const line = untrimmed.trim();
    const problem = line === '' || line.startsWith('#') ? undefined : read(line, index + 1);
    return problem ? [`${fileKind}, line ${index + 1}: ${problem}`] : [];
  });
  if (problems.length === 0) return;
  const more = problems.length > PROBLEMS_SHOWN ? [`and ${problems.length - PROBLEMS_SHOWN} more`] : [];
  throw new OperatorError(['nothing was imported', ...problems.slice(0, PROBLEMS_SHOWN), ...more].join('\n'), {
    exitCode: 2,
  });
}
