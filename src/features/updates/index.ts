import { onCommit } from '../../core/contracts.ts';
import { ignore } from '../../core/waiting.ts';
import { ADMIN } from '../../http/api-paths.ts';
import type { Endpoint } from '../../http/endpoint.ts';
import { schemasIn, validated } from '../../http/validated.ts';
import type { Feature } from '../feature.ts';
import type { Services } from '../services.ts';
import { PIECE_BYTES } from './send-bundle.ts';
import { Updater } from './updater.ts';

const UPLOADS = `${ADMIN}/update/uploads`;
const schemas = schemasIn(() => import('./schemas.ts'));

function endpoints(updater: Updater): Endpoint[] {
  return [
    {
      method: 'GET',
      path: `${ADMIN}/update`,
      access: 'admin',
      summary: "The image's two systems, the update under way or the last one, and the last crash.",
      schemas: schemas('getState'),
      handle: async () => ({ json: await updater.state() }),
    },
    validated({
      method: 'POST',
      path: UPLOADS,
      access: 'admin',
      summary: 'Begins the upload of a bundle, in place of any upload before it.',
      schemas: schemas('beginUpload'),
      handle: async ({ body }) => ({ json: await updater.beginUpload(body.bytes) }),
    }),
    validated({
      method: 'PUT',
      path: `${UPLOADS}/{id}`,
      access: 'admin',
      summary: 'Adds a piece of up to 1 MiB.',
      schemas: schemas('putPiece'),
      maxBodyBytes: PIECE_BYTES,
      handle: async ({ query }, { params, body }) => ({
        json: await updater.putPiece(params.id as string, query.offset, body),
      }),
    }),
    validated({
      method: 'POST',
      path: `${UPLOADS}/{id}/install`,
      access: 'admin',
      summary: 'Checks and installs the uploaded bundle, and restarts into it. The answer comes at once.',
      schemas: schemas('install'),
      handle: async ({ body }, { params }) => ({ json: await updater.install(params.id as string, body.allow_older) }),
    }),
  ];
}

/** System updates on the appliance image. */
export async function create({ store }: Pick<Services, 'store'>): Promise<Feature> {
  const updater = new Updater(process.env.EDGEBRIDGE_SYSTEM_STATE as string, store.directory);
  // What a gateway before this one was sent cannot be resumed.
  await updater.discardUpload().catch(ignore);
  return {
    endpoints: endpoints(updater),
    systemUpdates: updater,
    prepare: async () => onCommit(ignore),
    stop: async () => {},
  };
}
