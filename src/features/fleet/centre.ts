import { onCommit } from '../../core/contracts.ts';
import { ignore } from '../../core/waiting.ts';
import { ADMIN } from '../../http/api-paths.ts';
import { schemasIn, validated } from '../../http/validated.ts';
import type { Feature } from '../feature.ts';
import type { Services } from '../services.ts';
import type { FleetReply, Site } from './shapes.ts';
import { siteTopic } from './topics.ts';

const schemas = schemasIn(() => import('./schemas.ts'));

/** A centre needs no section: its sites are those whose status its broker retains. */
export function create({ broker }: Pick<Services, 'broker'>): Feature {
  async function list(): Promise<Site[]> {
    const sites = new (await import('./sites.ts')).Sites();
    const hear = (filter: string): void => {
      for (const { subject, payload, receivedAt } of broker()?.retained(filter) ?? [])
        sites.hear(subject, payload, receivedAt);
    };
    hear(siteTopic('+', 'status'));
    for (const name of sites.offline()) hear(siteTopic(name, 'report'));
    return sites.all();
  }
  return {
    endpoints: [
      validated({
        method: 'GET',
        path: `${ADMIN}/fleet`,
        access: 'admin',
        summary: "The sites whose status this gateway's broker retains.",
        schemas: schemas('listSites'),
        async handle({ query }) {
          const sites = await list();
          return {
            json: {
              now: new Date().toISOString(),
              total: sites.length,
              sites: sites.slice(0, query.limit),
            } satisfies FleetReply,
          };
        },
      }),
    ],
    prepare: async () => onCommit(ignore),
    stop: async () => {},
  };
}
