import { onCommit } from '../../core/contracts.ts';
import { ignore } from '../../core/waiting.ts';
import { ADMIN } from '../../http/api-paths.ts';
import { schemasIn, validated } from '../../http/validated.ts';
import type { Feature } from '../feature.ts';
import type { Services } from '../services.ts';
import type { BoxVariables } from './box-variables.ts';

const PATH = `${ADMIN}/variables`;
const schemas = schemasIn(() => import('./schemas.ts'));

/** The values that this box fills into its config. */
export function create({ config }: Pick<Services, 'config'>): Feature {
  let loaded: Promise<BoxVariables> | undefined;
  const variables = (): Promise<BoxVariables> => {
    loaded ??= import('./box-variables.ts').then(({ BoxVariables }) => new BoxVariables(config));
    return loaded;
  };
  return {
    endpoints: [
      {
        method: 'GET',
        path: PATH,
        access: 'admin',
        summary: "The box's variables, without the values of secrets.",
        schemas: schemas('listVariables'),
        handle: async () => ({ json: (await variables()).list() }),
      },
      validated({
        method: 'PUT',
        path: `${PATH}/{name}`,
        access: 'admin',
        summary: 'Sets a variable and applies it. 422, and nothing changes, if the config would not run with it.',
        schemas: schemas('setVariable'),
        handle: async ({ body, query }, { params }) => ({
          json: await (await variables()).set(params.name as string, body.value, query.version),
        }),
      }),
      validated({
        method: 'DELETE',
        path: `${PATH}/{name}`,
        access: 'admin',
        summary: 'Removes a variable. 422, and nothing changes, if the config needs it.',
        schemas: schemas('removeVariable'),
        handle: async ({ query }, { params }) => ({
          json: await (await variables()).set(params.name as string, undefined, query.version),
        }),
      }),
      validated({
        method: 'POST',
        path: `${PATH}/{name}/validate`,
        access: 'admin',
        summary: 'Says how a change of a variable would cut off the console, or why it is refused. Changes nothing.',
        schemas: schemas('validateVariable'),
        async handle({ body }, { params, header, remoteAddress }) {
          const visitor = { host: header('host'), address: remoteAddress };
          return { json: { warnings: await (await variables()).warnings(params.name as string, body.value, visitor) } };
        },
      }),
    ],
    prepare: async () => onCommit(ignore),
    stop: async () => {},
  };
}
