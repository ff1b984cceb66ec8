import { amend } from './amend.ts';
import { loadConfig } from './load.ts';
import { namedFiles } from './named-files.ts';
import { secretSpans } from './secret-spans.ts';

/** What the process that reads configs can be asked. */
export const TASKS = { amend, loadConfig, namedFiles, secretSpans };

export type Tasks = typeof TASKS;
