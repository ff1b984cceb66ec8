import { isIP } from 'node:net';
import { hostname } from 'node:os';
import { isLoopback } from '../core/address.ts';
import type { HttpConfig } from './config.ts';

/** Domains that routers and mDNS add to a machine's name, and that nobody can register. */
const PRIVATE_DOMAINS = ['', '.local', '.lan', '.home', '.home.arpa', '.internal', '.localdomain'];

const PROXY_HEADERS = ['forwarded', 'via', 'x-forwarded-for', 'x-forwarded-host', 'x-forwarded-proto', 'x-real-ip'];

function nameIn(host: string): string {
  return host
    .toLowerCase()
    .replace(/\.?(:\d*)?$/, '')
    .replace(/^\[(.*)\]$/, '$1');
}

/** Whether a request to a loopback listener shows that a proxy passed it on, so that anyone may have sent it. */
export function isForwarded(header: (name: string) => string | undefined): boolean {
  if (PROXY_HEADERS.some((name) => header(name) !== undefined)) return true;
  const name = nameIn(header('host') || 'localhost');
  // Linux takes a connection to 0.0.0.0 for one to loopback.
  return !isLoopback(name) && !name.endsWith('.localhost') && name !== '0.0.0.0';
}

export function isSameOrigin(origin: string, host: string | undefined): boolean {
  return origin.toLowerCase().replace(/^https?:\/\//, '') === host?.toLowerCase();
}

/** Whether a page may call, given the request's Origin and Host headers. Other programs send no Origin. */
export function isOriginAllowed(http: HttpConfig, origin: string | undefined, host: string | undefined): boolean {
  return origin === undefined || isSameOrigin(origin, host) || http.cors_origins.includes(origin);
}

/** Whether a Host header is one that DNS rebinding cannot produce. Browsers always send one. */
export function isHostAllowed(http: HttpConfig, host: string | undefined): boolean {
  if (host === undefined) return true;
  const name = nameIn(host);
  if (name === 'localhost' || isIP(name) || name.endsWith('.localhost')) return true;
  const listensAs = [http.listen, http.stream_listen].some((address) => address?.host.toLowerCase() === name);
  if (listensAs || http.allowed_hosts.includes(name)) return name !== '';
  const own = hostname().toLowerCase();
  return name === own || PRIVATE_DOMAINS.some((domain) => name === own.split('.')[0] + domain);
}

/** A browser sends no Origin with a link or an image, so the page is known only by its Referer and Sec-Fetch-Site. */
export function linkingOrigin(referer: string | undefined, site: string): string | undefined {
  if (referer !== undefined && URL.canParse(referer)) return new URL(referer).origin;
  return site === 'none' || site === 'same-origin' ? undefined : 'null';
}
