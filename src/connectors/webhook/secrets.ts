import type { WebhookHeaders } from './headers.ts';
import { urlSecrets } from './url.ts';

const SECRET_HEADER = /auth|token|key|secret|password|signature|cookie/i;
/** Masking a shorter value would garble ordinary words. */
const SHORTEST_MASKED = 4;

interface Login {
  url: string;
  headers: WebhookHeaders;
  password?: string | undefined;
}

/** Longest first, or a secret that holds another would be left half shown. */
export function secretsOf({ url, headers, password }: Login): string[] {
  const inHeaders = Object.entries(headers)
    .filter(([name]) => SECRET_HEADER.test(name))
    .flatMap(([, value]) => [value, value.replace(/^\w+ /, '')]);
  return [...urlSecrets(url), ...inHeaders, password ?? '']
    .filter((secret) => secret.length >= SHORTEST_MASKED)
    .sort((a, b) => b.length - a.length);
}
