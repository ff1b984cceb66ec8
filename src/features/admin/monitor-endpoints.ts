import { VERSION } from '../../core/version.ts';
import { MONITOR } from '../../http/api-paths.ts';
import { type Endpoint, HttpError, type Reply } from '../../http/endpoint.ts';
import type { PartStatus } from '../pipeline-control.ts';
import { type AdminServices, schemas } from './context.ts';
import { LoopDelay, registerProcessMetrics } from './process-metrics.ts';
import { PROMETHEUS_TYPE, renderMetrics } from './prometheus.ts';
import type { Health } from './shapes.ts';
import { topology } from './status.ts';

/** The kinds of part that must be up for each level of readiness. */
const LEVELS = new Map<string, PartStatus['kind'][]>([
  ['live', []],
  ['running', []],
  ['connected', ['session']],
  ['subscribed', ['receiver']],
  ['full', ['session', 'receiver', 'sender']],
]);
const LEVEL_NAMES = [...LEVELS.keys()].join(', ');

const verdict = (good: boolean, json: object): Reply => ({ status: good ? 200 : 503, json });
const isServing = ({ status }: Health): boolean => status === 'ok' || status === 'degraded';

function readiness({ pipeline, monitor }: AdminServices, level: string): Reply {
  const kinds = LEVELS.get(level);
  if (!kinds) throw new HttpError(400, `level: expected one of ${LEVEL_NAMES}`);
  const up = pipeline.parts().every(({ kind, state }) => state === 'up' || !kinds.includes(kind));
  const ready = level === 'live' || (monitor.running && up);
  return verdict(ready, { status: ready ? 'ready' : 'not_ready', level });
}

function registerMetrics({ metrics, monitor, config }: AdminServices): void {
  registerProcessMetrics(metrics, VERSION);
  metrics.gauge('config_refused', '1 while the latest config update stands refused.', () =>
    Number(monitor.running && config.state().refusal !== undefined),
  );
}

/** GoBridge's monitor paths, and Prometheus's. The open ones give states and codes, never names or messages. */
export function monitorEndpoints(services: AdminServices): Endpoint[] {
  const { metrics, monitor } = services;
  const loopDelay = new LoopDelay(metrics);
  registerMetrics(services);
  return [
    {
      method: 'GET',
      path: `${MONITOR}/live`,
      access: 'open',
      summary: '200 while messages can pass through routing, 503 if a restart is needed.',
      schemas: schemas('live'),
      handle() {
        const alive = monitor.stuckCause() === undefined;
        return verdict(alive, { status: alive ? 'alive' : 'terminal' });
      },
    },
    {
      method: 'GET',
      path: `${MONITOR}/ready`,
      access: 'open',
      summary: '200 once listeners are bound and routes run, otherwise 503.',
      schemas: schemas('ready'),
      query: { level: `One of ${LEVEL_NAMES}. The default is running.` },
      handle: ({ query }) => readiness(services, query.get('level') || 'running'),
    },
    {
      method: 'GET',
      path: `${MONITOR}/health`,
      access: 'open',
      summary: 'The state and its cause codes: 200 if ok or degraded, otherwise 503.',
      schemas: schemas('health'),
      handle() {
        const health = monitor.health();
        const causes = [...new Set(health.causes.map(({ code }) => code))];
        return verdict(isServing(health), { status: health.status, causes });
      },
    },
    {
      method: 'GET',
      path: `${MONITOR}/deephealth`,
      access: 'monitor',
      summary: 'Health with a message for each cause, and the state of every part.',
      schemas: schemas('deepHealth'),
      handle() {
        const health = monitor.health();
        return verdict(isServing(health), { ...health, parts: topology(services).parts });
      },
    },
    {
      method: 'GET',
      path: `${MONITOR}/topology`,
      access: 'monitor',
      summary: 'Sessions, receivers, senders and routes, with their states and counters.',
      schemas: schemas('topology'),
      handle: () => ({ json: topology(services) }),
    },
    {
      method: 'GET',
      path: `${MONITOR}/routes`,
      access: 'monitor',
      summary: 'The routes, with their bindings and counters.',
      schemas: schemas('routes'),
      handle: () => ({ json: { routes: topology(services).routes } }),
    },
    {
      method: 'GET',
      path: '/metrics',
      access: 'monitor',
      summary: "Every counter and gauge, in Prometheus's text format.",
      schemas: schemas('metrics'),
      async handle() {
        await loopDelay.sample();
        return { headers: { 'content-type': PROMETHEUS_TYPE }, body: renderMetrics(metrics) };
      },
    },
    {
      method: 'GET',
      path: '/api/v1/openapi.json',
      access: 'monitor',
      summary: 'This description, of the paths that the running config serves.',
      handle: async () => ({ json: await (await import('./openapi.ts')).describeApi(monitor.endpoints, VERSION) }),
    },
  ];
}
