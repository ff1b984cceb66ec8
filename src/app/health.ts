import { describeError } from '../core/errors.ts';
import type { CauseCode, ConfigState, Health } from '../features/admin/shapes.ts';
import { maskSecrets } from '../platform/log.ts';
import { storesAtCap } from '../store/log-cap.ts';
import { shortHash } from './config-history.ts';
import type { ConfigUpdates } from './config-updates.ts';
import type { Gateway } from './gateway.ts';

const MAX_STATUS_LENGTH = 240;
const STORE_CODES = { full: 'store_full', 'read-only': 'store_read_only', unavailable: 'store_unavailable' } as const;

/** What the APIs and systemd are told about. */
export interface Operation {
  readonly gateway: Gateway;
  readonly updates: ConfigUpdates;
  /** False until the first config runs, and again once a stop has begun. */
  readonly running: boolean;
}

function* troubles(gateway: Gateway, { refusal }: ConfigState): Generator<[CauseCode, string]> {
  if (refusal) yield ['config_refused', `a new config was refused:\n${refusal.error}`];
  const { state, cause, setAside, corruptReads } = gateway.store.status();
  if (state !== 'ok') yield [STORE_CODES[state], `the store is ${state}: ${cause}`];
  for (const what of storesAtCap(gateway.metrics)) yield ['store_full', `no room in ${what}, so messages are refused`];
  if (setAside) yield ['store_set_aside', `a damaged store was set aside; move or delete ${setAside} to clear this`];
  if (corruptReads > 0) yield ['store_corrupt_records', `${corruptReads} reads met a damaged record and skipped it`];
  for (const part of gateway.parts()) {
    if (part.state === 'down') yield ['link_down', `${part.kind} ${part.id} is down: ${part.cause}`];
  }
}

/** Why messages cannot pass, if they cannot. */
export function stuckCause(gateway: Gateway): Promise<string | undefined> {
  return gateway.proveAlive().then(() => undefined, describeError);
}

export async function assessHealth({ gateway, updates, running }: Operation): Promise<Health> {
  if (!running) return { status: 'not_running', causes: [] };
  const stuck = await stuckCause(gateway);
  const found = [...troubles(gateway, updates.state())];
  if (stuck) found.unshift(['routing_stuck', stuck]);
  return {
    status: stuck ? 'unhealthy' : found.length > 0 ? 'degraded' : 'ok',
    causes: found.map(([code, message]) => ({ code, message: maskSecrets(message) })),
  };
}

/** One line for `systemctl status`. */
export function statusLine({ gateway, updates }: Operation, { status, causes }: Health): string {
  const readers = gateway.streams.list().reduce((total, stream) => total + stream.readers, 0);
  const facts = `${readers} readers, ${gateway.deadLetters.count} dead letters; config ${shortHash(updates.state().hash)}`;
  if (status === 'ok') return `Running; ${facts}`;
  const trouble = causes.map(({ message }) => message).join('; ');
  const state = status === 'degraded' ? 'Degraded' : 'Unhealthy';
  return `${state}: ${trouble.replace(/[\s\p{Cc}]+/gu, ' ').slice(0, MAX_STATUS_LENGTH)}; ${facts}`;
}
