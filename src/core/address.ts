const ADDRESS = /^(?:\[([0-9a-fA-F:.]+)\]|([\w.-]*)):(\d{1,5})$/;

export interface Address {
  /** Empty for `:8080`: the listener's default host. */
  host: string;
  port: number;
}

/** `HOST:PORT`, `[::1]:PORT` or `:PORT`. Port 0 takes any free port. */
export function parseAddress(text: string): Address | undefined {
  const [, ipv6, name, port] = ADDRESS.exec(text) ?? [];
  return Number(port) <= 65_535 ? { host: ipv6 ?? name ?? '', port: Number(port) } : undefined;
}

export function formatAddress({ host, port }: Address): string {
  return host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;
}

export function isLoopback(host: string): boolean {
  return /^(localhost|::1|(::ffff:)?127(\.\d{1,3}){3})$/i.test(host);
}
