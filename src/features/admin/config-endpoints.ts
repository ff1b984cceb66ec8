import { isUtf8 } from 'node:buffer';
import { randomBytes } from 'node:crypto';
import { OperatorError } from '../../core/errors.ts';
import { MAX_CONFIG_BYTES } from '../../core/limits.ts';
import { ignore } from '../../core/waiting.ts';
import { ADMIN } from '../../http/api-paths.ts';
import { type Endpoint, HttpError, type Reply, type Request } from '../../http/endpoint.ts';
import { validated } from '../../http/validated.ts';
import { maskSecrets } from '../../platform/log.ts';
import type { Table } from '../../store/table.ts';
import { ConflictError, type Seen, type ShownProblem } from '../config-control.ts';
import { cutOffs } from '../cut-offs.ts';
import { type AdminServices, schemas } from './context.ts';
import { PlaceholderError, SecretMask } from './secret-mask.ts';
import type { ConfigReply, Validation } from './shapes.ts';

const CONFIG = `${ADMIN}/config`;
const KEY_ROW = 'placeholder-key';
const SEEN = {
  base: 'The hash of the running config that the caller saw; 409 if another runs, or if bridge.yaml differs from it.',
  over: 'With `base`: the hash of a `hand_edit` that the caller saw, and means to overwrite.',
};

/** It is stored, so that an open editor outlasts a restart. On a full card it lasts for this run. */
async function placeholderKey(table: Table<string>): Promise<string> {
  const stored = table.get(KEY_ROW);
  if (stored) return stored;
  const key = randomBytes(16).toString('hex');
  await table.put(KEY_ROW, key).catch(ignore);
  return key;
}

function seenIn({ query }: Request): Seen {
  const [base, over, to] = ['base', 'over', 'to'].map((name) => query.get(name) ?? undefined);
  return { base, over, to };
}

export function configEndpoints({ config: updates, store }: AdminServices): Endpoint[] {
  let made: Promise<SecretMask> | undefined;
  function mask(): Promise<SecretMask> {
    made ??= placeholderKey(store.table('admin')).then(
      (key) => new SecretMask((text) => updates.secretSpans(text), key),
    );
    return made;
  }

  async function masked(bytes: Buffer | undefined): Promise<string | undefined> {
    return bytes && isUtf8(bytes) ? (await mask()).hide(bytes) : undefined;
  }

  /** A secret that has been replaced never comes back this way. Anything but UTF-8 goes on, for the loader to refuse. */
  async function withSecrets(body: Buffer): Promise<Buffer> {
    if (!isUtf8(body) || !/__s|[0-9a-f]{6}__/.test(body.toString())) return body;
    const originals = [updates.running, (await updates.handEdit())?.bytes].filter((bytes) => bytes !== undefined);
    return Buffer.from(await (await mask()).restore(body.toString(), originals));
  }

  const problemsOf = (error: unknown): ShownProblem[] =>
    error instanceof PlaceholderError ? [error.problem] : updates.problemsOf(error);

  async function outcome(update: () => Promise<void>): Promise<Reply> {
    try {
      await update();
      return { json: updates.state() };
    } catch (error) {
      if (error instanceof ConflictError) throw new HttpError(409, error.message);
      if (!(error instanceof OperatorError)) throw error;
      return { status: 422, json: { error: maskSecrets(error.message), problems: problemsOf(error) } };
    }
  }

  async function verdict(candidate: Buffer | Promise<Buffer>, request: Request): Promise<Reply> {
    try {
      const { http } = await updates.validate(await candidate);
      const warnings = cutOffs(updates.http, http, { host: request.header('host'), address: request.remoteAddress });
      return { json: { valid: true, problems: [], ...(warnings.length > 0 && { warnings }) } satisfies Validation };
    } catch (error) {
      return { json: { valid: false, problems: problemsOf(error) } satisfies Validation };
    }
  }

  return [
    {
      method: 'GET',
      path: CONFIG,
      access: 'admin',
      summary: 'The running config, the one before, and a refused edit of the file. Each secret is a placeholder.',
      schemas: schemas('getConfig'),
      async handle() {
        const edit = await updates.handEdit();
        const { running, previous } = updates;
        const state = updates.state();
        const text = await (await mask()).hide(running);
        const hand_edit = edit && { hash: edit.hash, text: await masked(edit.bytes) };
        return { json: { ...state, text, previous_text: await masked(previous), hand_edit } satisfies ConfigReply };
      },
    },
    {
      method: 'PUT',
      path: CONFIG,
      access: 'admin',
      summary: 'Applies and saves the YAML in the body. A placeholder keeps its secret. 422 lists the problems.',
      schemas: schemas('putConfig'),
      query: SEEN,
      maxBodyBytes: MAX_CONFIG_BYTES,
      handle: (request) => outcome(() => updates.replace(() => withSecrets(request.body), seenIn(request))),
    },
    {
      method: 'POST',
      path: `${CONFIG}/validate`,
      access: 'admin',
      summary: 'Lists the problems of the YAML in the body, and changes nothing.',
      schemas: schemas('validateConfig'),
      maxBodyBytes: MAX_CONFIG_BYTES,
      handle: (request) => verdict(withSecrets(request.body), request),
    },
    validated({
      method: 'POST',
      path: `${CONFIG}/amend`,
      access: 'admin',
      summary:
        'Gives the running config with a flow, origin, remote or alert added, to be applied by PUT. Changes nothing.',
      schemas: schemas('amendConfig'),
      async handle({ body: { origin, ...rest } }) {
        const amendment = {
          ...rest,
          origin: origin && !updates.http.cors_origins.includes(origin) ? origin : undefined,
        };
        const { running } = updates;
        const { hash: base } = updates.state();
        const text = await updates.amend(await (await mask()).hide(running), amendment).catch((error: unknown) => {
          throw error instanceof OperatorError ? new HttpError(409, error.message) : error;
        });
        return { json: { base, text } };
      },
    }),
    {
      method: 'GET',
      path: `${CONFIG}/rollback`,
      access: 'admin',
      summary: 'Lists the problems of the config that ran before this one, and changes nothing.',
      schemas: schemas('validateRollback'),
      handle(request) {
        if (!updates.previous) throw new HttpError(404, 'there is no earlier config to go back to');
        return verdict(updates.previous, request);
      },
    },
    {
      method: 'POST',
      path: `${CONFIG}/rollback`,
      access: 'admin',
      summary: 'Applies and saves the config that ran before this one.',
      schemas: schemas('rollback'),
      query: { ...SEEN, to: 'The `previous_hash` that the caller saw; 409 if it is another by now.' },
      handle: (request) => outcome(() => updates.rollback(seenIn(request))),
    },
    {
      method: 'DELETE',
      path: `${CONFIG}/refusal`,
      access: 'admin',
      summary: 'Forgets an update that was refused. A refusal of bridge.yaml itself stays until the file is mended.',
      schemas: schemas('rollback'),
      query: { at: 'The time of the refusal that the caller saw; 409 if there is a newer one.' },
      handle({ query }) {
        const { refusal } = updates.state();
        if (refusal && query.has('at') && query.get('at') !== refusal.at)
          throw new HttpError(409, 'nothing was dismissed, since another config has been refused meanwhile');
        return outcome(() => updates.dismissRefusal());
      },
    },
  ];
}
