import fc from 'fast-check';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import type { Lease } from '../../src/queue/lease.ts';
import type { Member } from '../../src/queue/member.ts';
import { Core } from './core-fixture.ts';

const GROUPS = ['one', 'two'];
const CONFIG = { retry_delay: '0ms', max_deliveries: 3 };

const pick = fc.nat(20);
const step = fc.oneof(
  {
    weight: 5,
    arbitrary: fc.record({
      do: fc.constant('publish'),
      keys: fc.array(fc.constantFrom('', '', 'x', 'y'), { maxLength: 4 }),
    }),
  },
  {
    weight: 3,
    arbitrary: fc.record({
      do: fc.constant('join'),
      group: fc.constantFrom(...GROUPS),
      prefetch: fc.integer({ min: 1, max: 4 }),
    }),
  },
  {
    weight: 9,
    arbitrary: fc.record({ do: fc.constantFrom('ack', 'ack', 'nack', 'nack', 'reject'), worker: pick, held: pick }),
  },
  { weight: 2, arbitrary: fc.record({ do: fc.constant('leave'), worker: pick }) },
  { weight: 1, arbitrary: fc.record({ do: fc.constantFrom('time out', 'restart') }) },
);

interface Job {
  key: string;
  state: 'waiting' | 'held' | 'done' | 'dead';
  failures: number;
}

interface Worker {
  group: string;
  prefetch: number;
  member: Member;
  held: { job: Job; lease: Lease; overtaken: boolean }[];
}

/** What the documentation promises, kept in plain arrays. */
class Model {
  jobs: Record<string, Job[]> = { one: [], two: [] };
  workers: Worker[] = [];
  faults: string[] = [];
  someStalled = false;

  open = (job: Job) => job.state === 'waiting' || job.state === 'held';

  ready(group: string, job: Job) {
    const jobs = this.jobs[group];
    const blocked = jobs
      .slice(0, jobs.indexOf(job))
      .some((other) => job.key && other.key === job.key && this.open(other));
    return job.state === 'waiting' && !blocked;
  }

  delivered(worker: Worker, number: number, lease: Lease) {
    const job = this.jobs[worker.group][number];
    if (!this.ready(worker.group, job)) this.faults.push(`${worker.group} got ${number}: ${JSON.stringify(job)}`);
    if (worker.held.push({ job, lease, overtaken: false }) > worker.prefetch) this.faults.push('past the prefetch');
    job.state = 'held';
  }

  fail(job: Job) {
    job.state = ++job.failures >= CONFIG.max_deliveries ? 'dead' : 'waiting';
  }

  takeBack(worker: Worker) {
    for (const [index, { job, overtaken }] of worker.held.splice(0).entries()) {
      if (index === 0 || overtaken) this.fail(job);
      else job.state = 'waiting';
    }
  }
}

let core: Core;
let runs = 0;

beforeAll(async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'performance'] });
  core = await Core.open(CONFIG);
});

afterAll(async () => {
  await core.close();
  vi.useRealTimers();
});

async function run(steps) {
  const name = `run-${runs++}`;
  const model = new Model();
  const groupOf = (group: string) => core.catalog.queue(name).group(group);
  const join = (group: string, prefetch: number) => {
    const worker = { group, prefetch, held: [] } as Worker;
    worker.member = groupOf(group).join({
      name: 'test',
      protocol: 'test',
      hasRoom: (held) => held < prefetch,
      deliver: (lease, { message }) => model.delivered(worker, Number(message.payload), lease),
    });
    model.workers.push(worker);
  };
  const answer = (worker: Worker | undefined, index: number, verb: 'ack' | 'nack' | 'reject') => {
    if (!worker?.held.length) return;
    const at = index % worker.held.length;
    for (const earlier of worker.held.slice(0, at)) earlier.overtaken = true;
    const [{ job, lease }] = worker.held.splice(at, 1);
    if (verb === 'nack') model.fail(job);
    else job.state = verb === 'ack' ? 'done' : 'dead';
    lease[verb]('test');
  };
  const check = async () => {
    vi.advanceTimersByTime(0);
    await core.rest();
    expect(model.faults).toEqual([]);
    for (const group of GROUPS) {
      expect(groupOf(group).progress.size).toBe(model.jobs[group].filter(model.open).length);
      const idle = model.workers.some((worker) => worker.group === group && worker.held.length < worker.prefetch);
      if (idle && !model.someStalled) expect(model.jobs[group].filter((job) => model.ready(group, job))).toEqual([]);
    }
  };
  const restart = async () => {
    await core.restart(CONFIG);
    for (const { held } of model.workers.splice(0)) for (const { job } of held) job.state = 'waiting';
    model.someStalled = false;
  };

  for (const group of GROUPS) groupOf(group);
  for (const step of steps) {
    const worker = model.workers[step.worker % model.workers.length];
    if (step.do === 'publish') {
      for (const key of step.keys) {
        core.publish(name, String(model.jobs.one.length), key);
        for (const group of GROUPS) model.jobs[group].push({ key, state: 'waiting', failures: 0 });
      }
    } else if (step.do === 'join') {
      join(step.group, step.prefetch);
    } else if (step.do === 'restart') {
      await restart();
    } else if (step.do === 'time out') {
      for (const each of model.workers) model.takeBack(each);
      model.someStalled = true;
      vi.advanceTimersByTime(30_000);
      vi.advanceTimersByTime(1);
    } else if (step.do !== 'leave') {
      answer(worker, step.held, step.do);
    } else if (worker) {
      model.workers.splice(model.workers.indexOf(worker), 1);
      model.takeBack(worker);
      worker.member.leave();
    }
    await check();
  }

  await restart();
  for (const group of GROUPS) join(group, 50);
  for (await check(); model.workers.some(({ held }) => held.length > 0); await check()) {
    for (const worker of model.workers) while (worker.held.length > 0) answer(worker, 0, 'ack');
  }
  const dead = (await core.dead()).map(({ extra_info, message }) => `${extra_info.group} ${message.payload}`);
  const expected = GROUPS.flatMap((group) =>
    model.jobs[group].flatMap((job, number) => (job.state === 'dead' ? [`${group} ${number}`] : [])),
  );
  expect(dead.sort()).toEqual(expected.sort());
  const queue = core.catalog.queue(name);
  vi.advanceTimersByTime(1000);
  await core.rest();
  expect(queue.log.bytes).toBe(0);
}

test('any history of publishes, answers, departures, timeouts and restarts agrees with the model', async () => {
  const cleanUp = async () => {
    await Promise.all([
      ...core.catalog.all().map((queue) => core.catalog.delete(queue)),
      core.deadLetters.removeMatching({}),
      core.rest(),
    ]);
  };
  const histories = fc.array(step, { minLength: 10, maxLength: 60, size: 'max' });
  await fc.assert(fc.asyncProperty(histories, run).afterEach(cleanUp), { seed: 8, numRuns: 100 });
});
