import { OperatorError } from '../core/errors.ts';

export interface Problem {
  file: string;
  line: number;
  column: number;
  message: string;
}

export class ConfigError extends OperatorError {
  override readonly name = 'ConfigError';
  readonly problems: readonly Problem[];

  constructor(problems: readonly Problem[]) {
    const sorted = problems.toSorted((a, b) => a.line - b.line || a.column - b.column);
    super(sorted.map(({ file, line, column, message }) => `${file}:${line}:${column}: ${message}`).join('\n'), {
      exitCode: 2,
    });
    this.problems = sorted;
  }
}
