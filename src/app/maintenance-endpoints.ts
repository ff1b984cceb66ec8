import { join } from 'node:path';
import { describeError, OperatorError } from '../core/errors.ts';
import { RUN_ID } from '../core/message.ts';
import { ADMIN } from '../http/api-paths.ts';
import { type Endpoint, HttpError } from '../http/endpoint.ts';
import { schemasIn } from '../http/validated.ts';
import { tryReadFile } from '../platform/files.ts';
import { requestRestart } from '../platform/restart.ts';
import { StoreFiles } from '../store/store-files.ts';
import { LAST_RESTORE } from './backup/names.ts';
import type { Location } from './locations.ts';

/** The free space on the disk is the real limit, and is checked as soon as the backup's header has arrived. */
const MAX_BACKUP_BYTES = 2 ** 36;

const schemas = schemasIn(() => import('./maintenance-schemas.ts'));

/** What acts on the process and its files as a whole. */
export function maintenanceEndpoints(location: Location, stateDir: string): Endpoint[] {
  let busy: string | undefined;
  const restart = (): void => {
    busy = 'the gateway is restarting';
    requestRestart();
  };
  return [
    {
      method: 'POST',
      path: `${ADMIN}/restart`,
      access: 'admin',
      summary: 'Stops the gateway cleanly and starts it again. It answers 202 first.',
      schemas: schemas('restart'),
      handle() {
        if (busy) throw new HttpError(409, busy);
        restart();
        return { status: 202, json: { run: RUN_ID } };
      },
    },
    {
      method: 'GET',
      path: `${ADMIN}/restart`,
      access: 'admin',
      summary: 'Names this run of the gateway. A restart is over once `run` has changed.',
      schemas: schemas('restart'),
      handle: () => ({ json: { run: RUN_ID } }),
    },
    {
      method: 'POST',
      path: `${ADMIN}/restore`,
      access: 'admin',
      summary: 'Takes a backup as the body, checks it, answers 202 and restarts the gateway from it.',
      schemas: schemas('restore'),
      streamsBody: true,
      maxBodyBytes: MAX_BACKUP_BYTES,
      async handle({ upload }) {
        if (busy) throw new HttpError(409, busy);
        busy = 'a backup is being restored';
        try {
          const { stageUpload } = await import('./backup/uploaded.ts');
          const json = await stageUpload(upload, location, stateDir);
          restart();
          return { status: 202, json };
        } catch (error) {
          busy = undefined;
          throw new HttpError(error instanceof OperatorError ? 422 : 503, `cannot restore: ${describeError(error)}`);
        }
      },
    },
    {
      method: 'GET',
      path: `${ADMIN}/restore`,
      access: 'admin',
      summary: 'What became of the last uploaded backup.',
      schemas: schemas('lastRestore'),
      async handle() {
        const outcome = await tryReadFile(join(stateDir, LAST_RESTORE));
        return { json: { last: outcome ? JSON.parse(outcome.toString()) : null } };
      },
    },
    {
      method: 'DELETE',
      path: `${ADMIN}/store/damaged`,
      access: 'admin',
      summary: 'Deletes the damaged files that repairs set aside, which clears the health cause store_set_aside.',
      schemas: schemas('deleteDamaged'),
      handle: () => ({ json: { deleted: new StoreFiles(stateDir).removeSetAside() } }),
    },
  ];
}
