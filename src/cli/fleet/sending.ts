// What `fleet push` and `fleet update` do around a rollout.
import { createReadStream } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { hashConfig, shortHash } from '../../app/config-history.ts';
import { readConfigFile } from '../../config/read-file.ts';
import { ReaderProcess } from '../../config/reader-process.ts';
import { formatBytes, printable } from '../../core/display.ts';
import { OperatorError } from '../../core/errors.ts';
import { type Digest, describeFetchError, digestOf, fetchFrom } from '../../features/fleet/download.ts';
import { MAX_ORDER_BYTES } from '../../features/fleet/orders.ts';
import { describeOutcome } from '../../features/fleet/progress.ts';
import { siteNameProblem } from '../../features/fleet/topics.ts';
import { type OutputOptions, print } from '../output.ts';
import { CentreLink, type CentreOptions } from './centre-link.ts';
import { Rollout, type RolloutPlan, type SiteResult } from './rollout.ts';
import { readSigningKey } from './signing-key.ts';

/** With more under way than this, only endings are worth a line. */
const MOST_FOLLOWED = 20;
const HEADER_ROOM_BYTES = 1024;

export interface SendOptions extends CentreOptions, OutputOptions {
  signingKey: string;
  site?: string[];
  all?: boolean;
  atOnce: number;
  timeout: number;
  offlineWait: number;
}

interface Sending extends Pick<RolloutPlan, 'content' | 'body'> {
  title: string;
  /** What the lines of problems refer to. */
  file?: string;
  /** Stands in for the sites' own verdict when none of them is online. */
  checkAlone?(): Promise<unknown>;
}

const usage = (message: string): OperatorError => new OperatorError(message, { exitCode: 2 });

function chooseSites({ site = [], all }: SendOptions, known: readonly string[]): string[] {
  const chosen = (all ? ['*'] : site.flatMap((list) => list.split(','))).flatMap((pattern) => {
    const problem = siteNameProblem(pattern.replaceAll('*', 'x'));
    if (problem) throw usage(`--site ${printable(pattern)}: ${problem}`);
    if (!pattern.includes('*')) return [pattern];
    const matcher = new RegExp(`^${pattern.replaceAll('.', '\\.').replace(/\*+/g, '.*')}$`);
    const matches = known.filter((name) => matcher.test(name));
    if (matches.length === 0) throw new OperatorError(`no site at this broker matches ${pattern}`);
    return matches;
  });
  return [...new Set(chosen)];
}

function describeResult(result: SiteResult, file = ''): string {
  const { name, state, problems } = result;
  if (!problems) {
    const advice = state === 'conflict' ? '; --overwrite replaces it' : '';
    return printable(`${name}: ${describeOutcome(result)}${advice}`);
  }
  const lines = problems.map(({ line, column, message }) => printable(`${file}:${line}:${column}: ${message}`));
  return [`${name}: refused:`, ...lines].join('\n  ');
}

function summarize(results: readonly SiteResult[]): string {
  const counts = new Map<string, number>([['confirmed', 0]]);
  for (const { state } of results) counts.set(state, (counts.get(state) ?? 0) + 1);
  return [...counts].map(([state, count]) => `${count} ${printable(describeOutcome({ state }))}`).join(', ');
}

async function send(options: SendOptions, prepare: () => Promise<Sending>): Promise<void> {
  if (Boolean(options.site) === Boolean(options.all)) throw usage('give either --site NAME or --all');
  const key = await readSigningKey(options.signingKey);
  const { title, file, checkAlone, content, body } = await prepare();
  const centre = await CentreLink.open(options);
  try {
    const known = centre.sites.all().map(({ name }) => name);
    const names = chooseSites(options, known);
    if (!names.some((name) => centre.sites.get(name)?.online)) await checkAlone?.();
    console.error(`Sending ${title} to ${names.length === 1 ? names[0] : `${names.length} sites`}`);
    let ended = 0;
    const sites = await new Rollout(centre, names, {
      content,
      body,
      key,
      atOnce: options.atOnce,
      timeoutMs: options.timeout,
      offlineWaitMs: options.offlineWait,
      onProgress(result, hasEnded) {
        if (!hasEnded && (result.state === 'applying' || Math.min(names.length, options.atOnce) > MOST_FOLLOWED))
          return;
        if (hasEnded) ended++;
        console.error(`[${ended}/${names.length}] ${describeResult(result, file)}`);
      },
    }).run();
    const confirmed = sites.every(({ state }) => state === 'confirmed');
    print(options, { confirmed, sites }, () => summarize(sites));
    if (!confirmed) process.exitCode = 1;
  } finally {
    centre.close();
  }
}

export function pushConfig(file: string, options: SendOptions & { overwrite?: boolean }): Promise<void> {
  return send(options, async () => {
    const bytes = await readConfigFile(file);
    const [config, body] = [hashConfig(bytes), gzipSync(bytes)];
    if (body.length > MAX_ORDER_BYTES - HEADER_ROOM_BYTES)
      throw usage(`${file} is too large to push: compressed, it must fit in ${formatBytes(MAX_ORDER_BYTES)}`);
    return {
      title: `config ${shortHash(config)}`,
      file,
      content: { kind: 'config', config, overwrite: options.overwrite },
      body,
      checkAlone: () => new ReaderProcess().run('loadConfig', bytes, { file, secrets: 'skip' }),
    };
  });
}

async function digestBundle(url: string, localCopy: string | undefined): Promise<Digest> {
  try {
    const digest = await digestOf(localCopy ? createReadStream(localCopy) : ((await fetchFrom(url, 0)).body ?? []));
    if (digest.bytes === 0) throw new Error('it is empty');
    return digest;
  } catch (error) {
    const advice = localCopy ? '' : '; if only the sites can reach that URL, give a copy with --bundle';
    throw new OperatorError(`cannot read the bundle: ${describeFetchError(error)}${advice}`);
  }
}

export function pushUpdate(
  url: string,
  options: SendOptions & { bundle?: string; allowOlder?: boolean },
): Promise<void> {
  return send(options, async () => {
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url))
      throw usage('expected the http:// or https:// URL from which the sites can fetch the bundle');
    if (new URL(url).username)
      throw usage("the bundle's URL cannot hold a login; use a link with a token in its query");
    const digest = await digestBundle(url, options.bundle);
    return {
      title: `a bundle of ${formatBytes(digest.bytes)}`,
      content: { kind: 'update', url, ...digest, allow_older: options.allowOlder },
      body: Buffer.alloc(0),
    };
  });
}
