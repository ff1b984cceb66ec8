import { isUtf8 } from 'node:buffer';
import { OperatorError } from '../../core/errors.ts';
import { MAX_CONFIG_BYTES } from '../../core/limits.ts';
import { ADMIN } from '../../http/api-paths.ts';
import { type Endpoint, HttpError, type Reply } from '../../http/endpoint.ts';
import { maskSecrets } from '../../platform/log.ts';
import { type ConfigControl, ConflictError } from '../config-control.ts';
import { schemas } from './context.ts';
import { SecretMask } from './secret-mask.ts';
import type { ConfigReply, Validation } from './shapes.ts';

export function configEndpoints(updates: ConfigControl): Endpoint[] {
  const mask = new SecretMask((text) => updates.secretSpans(text));

  /** Anything but UTF-8 goes on untouched, for the loader to refuse. */
  async function withSecrets(body: Buffer): Promise<Buffer> {
    if (!body.includes('__secret_') || !isUtf8(body)) return body;
    const originals = [updates.running, updates.previous].filter((bytes) => bytes !== undefined);
    return Buffer.from(await mask.restore(body.toString(), originals));
  }

  async function outcome(update: () => Promise<void>): Promise<Reply> {
    try {
      await update();
      return { json: updates.state() };
    } catch (error) {
      if (error instanceof ConflictError) throw new HttpError(409, error.message);
      if (!(error instanceof OperatorError)) throw error;
      return { status: 422, json: { error: maskSecrets(error.message), problems: updates.problemsOf(error) } };
    }
  }

  return [
    {
      method: 'GET',
      path: `${ADMIN}/config`,
      access: 'admin',
      summary: 'The running config and the one before, with a placeholder for each secret.',
      schemas: schemas('getConfig'),
      async handle() {
        const { running, previous } = updates;
        const state = updates.state();
        const text = await mask.hide(running);
        // It was read from the card at the start, and may be damaged.
        const previous_text = previous && (await mask.hide(previous).catch(() => undefined));
        return { json: { ...state, text, previous_text } satisfies ConfigReply };
      },
    },
    {
      method: 'PUT',
      path: `${ADMIN}/config`,
      access: 'admin',
      summary: 'Applies and saves the YAML in the body. A placeholder keeps its secret. 422 lists the problems.',
      schemas: schemas('putConfig'),
      query: { base: 'The hash of the config that was edited; 409 if another is running by now.' },
      maxBodyBytes: MAX_CONFIG_BYTES,
      handle: ({ body, query }) =>
        outcome(async () => updates.replace(await withSecrets(body), query.get('base') ?? undefined)),
    },
    {
      method: 'POST',
      path: `${ADMIN}/config/validate`,
      access: 'admin',
      summary: 'Lists the problems of the YAML in the body, and changes nothing.',
      schemas: schemas('validateConfig'),
      maxBodyBytes: MAX_CONFIG_BYTES,
      async handle({ body }) {
        const problems = await withSecrets(body)
          .then((bytes) => updates.validate(bytes))
          .then(
            () => [],
            (error: unknown) => updates.problemsOf(error),
          );
        return { json: { valid: problems.length === 0, problems } satisfies Validation };
      },
    },
    {
      method: 'POST',
      path: `${ADMIN}/config/rollback`,
      access: 'admin',
      summary: 'Applies and saves the config that ran before this one.',
      schemas: schemas('rollback'),
      handle: () => outcome(() => updates.rollback()),
    },
  ];
}
