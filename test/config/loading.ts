import { loadConfig } from '../../src/config/load.ts';

export const load = (text, options = {}) =>
  loadConfig(text, { file: '/etc/edgebridge/bridge.yaml', secrets: 'read', ...options });

/** Each as LINE:COLUMN MESSAGE. */
export const problems = (text, options = {}) =>
  load(text, options).then(
    () => [],
    (error) => error.problems.map(({ line, column, message }) => `${line}:${column} ${message}`),
  );
