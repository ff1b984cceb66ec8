// npm run bench [-- NAME...] [--seconds N] [--list]. A name picks every scenario whose own name starts with it.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { Bench, type Figure, type Scenario } from './harness/bench.ts';
import { runOnLimitedLink } from './harness/limited-link.ts';
import { LOAD_CORE } from './harness/processes.ts';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { seconds: { type: 'string', default: '3' }, list: { type: 'boolean' }, inside: { type: 'boolean' } },
});

const folder = new URL('scenarios/', import.meta.url);
const modules: { scenarios?: Scenario[] }[] = await Promise.all(
  readdirSync(folder)
    .filter((file) => file.endsWith('.ts'))
    .map((file) => import(new URL(file, folder).href)),
);
const all = modules.flatMap(({ scenarios = [] }) => scenarios);
const wanted = positionals.length > 0 ? positionals : ['rivals/'];
const chosen = all.filter(({ name }) => wanted.some((prefix) => prefix === 'all' || name.startsWith(prefix)));

if (values.list || chosen.length === 0) {
  for (const { name, about } of all) console.log(`${name.padEnd(28)}${about}`);
  process.exit(values.list ? 0 : 2);
}

const RESULTS = 'build/bench.json';

async function measure(scenario: Scenario): Promise<Figure[]> {
  const bench = new Bench(Number(values.seconds));
  try {
    if (scenario.link && !values.inside) {
      runOnLimitedLink(scenario.link, [scenario.name, '--inside', '--seconds', values.seconds]);
      return JSON.parse(readFileSync(RESULTS, 'utf8'))[scenario.name];
    }
    await scenario.run(bench);
  } catch (error) {
    console.error('  failed:', error);
    process.exitCode = 1;
  }
  await bench.cleanUp();
  return bench.figures;
}

// With --inside this is the copy of itself that it has started on a limited link.
if (!values.inside) {
  execFileSync('scripts/install-system-packages.sh', ['-'], {
    input: chosen.flatMap((scenario) => scenario.packages ?? []).join('\n'),
    stdio: ['pipe', 'inherit', 'inherit'],
  });
  execFileSync('npm', ['run', '--silent', 'build'], { stdio: 'inherit' });
  execFileSync('taskset', ['--all-tasks', '--cpu-list', '--pid', LOAD_CORE, String(process.pid)]);
  console.log(`${cpus()[0]?.model}, Node ${process.versions.node}; servers on one core, load on another\n`);
}

const figures: Record<string, Figure[]> = {};
for (const scenario of chosen) {
  if (!values.inside) console.log(`${scenario.name}: ${scenario.about}`);
  figures[scenario.name] = await measure(scenario);
}
mkdirSync('build', { recursive: true });
writeFileSync(RESULTS, JSON.stringify(figures, undefined, 2));
process.exit();
