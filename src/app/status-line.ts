import type { Health } from '../core/contracts.ts';
import { shortHash } from './config-history.ts';
import type { Gateway } from './gateway.ts';

const MAX_STATUS_LENGTH = 240;

/** One line for `systemctl status`. */
export function statusLine({ streams, deadLetters }: Gateway, configHash: string, { status, causes }: Health): string {
  const readers = streams.list().reduce((total, stream) => total + stream.readers, 0);
  const facts = `${readers} readers, ${deadLetters.count} dead letters; config ${shortHash(configHash)}`;
  if (status === 'ok') return `Running; ${facts}`;
  const trouble = causes.map(({ message }) => message).join('; ');
  const state = status === 'degraded' ? 'Degraded' : 'Unhealthy';
  return `${state}: ${trouble.replace(/[\s\p{Cc}]+/gu, ' ').slice(0, MAX_STATUS_LENGTH)}; ${facts}`;
}
