import { type Endpoint, HttpError, type Reply } from '../../http/endpoint.ts';
import { validated } from '../../http/validated.ts';
import { RedriveJob } from '../../pipeline/redrive-job.ts';
import { type AdminServices, schemas } from './context.ts';
import { DLQ, withoutSecrets } from './dlq-endpoints.ts';

const PATH = `${DLQ}/redrive-job`;

/** One job at a time, which the console and the command share. The latest stays readable until a restart. */
export function redriveJobEndpoints({ deadLetters, pipeline, store, monitor }: AdminServices): Endpoint[] {
  let job: RedriveJob | undefined;
  const reply = (status = 200): Reply => ({ status, json: { job: job ? withoutSecrets(job.progress) : null } });
  return [
    validated({
      method: 'POST',
      path: PATH,
      access: 'admin',
      summary: 'Starts to redrive every dead letter that matches the filter in the body. 409 while a job runs.',
      schemas: schemas('startRedrive'),
      async handle({ body: { to_route, through = deadLetters.lastId, ...filter } }) {
        if (to_route !== undefined && !pipeline.routes().some(({ id }) => id === to_route))
          throw new HttpError(400, `to_route: there is no route ${to_route}`);
        await store.settle();
        if (job?.progress.state === 'running') throw new HttpError(409, 'another redrive is still running');
        job = new RedriveJob(deadLetters, { ...filter, through }, (ids) => {
          if (!monitor.running) throw new Error('the gateway is stopping');
          return pipeline.redrive(ids, to_route);
        });
        return reply(202);
      },
    }),
    {
      method: 'GET',
      path: PATH,
      access: 'admin',
      summary: 'The progress of the latest redrive job.',
      schemas: schemas('redriveJob'),
      handle: () => reply(),
    },
    {
      method: 'DELETE',
      path: PATH,
      access: 'admin',
      summary: 'Cancels the redrive job. What it has not sent stays among the dead letters.',
      schemas: schemas('redriveJob'),
      query: { id: 'The job that the caller saw; 409 if another has begun since.' },
      handle({ query }) {
        if (job && query.has('id') && query.get('id') !== job.progress.id)
          throw new HttpError(409, 'that redrive has ended and another has begun, which goes on');
        job?.cancel();
        return reply();
      },
    },
  ];
}
