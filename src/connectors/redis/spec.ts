import { formatAddress } from '../../core/address.ts';
import type { Report, SenderConfig, TransportSpec } from '../spec.ts';
import { checkTls } from '../tls.ts';
import { parseRedisAddress } from './address.ts';
import { type DeclaredOptions, type RedisOptions, senderOptions } from './config.ts';

/** The name says where the messages go, so an outbox stays with its server when the list is reordered. */
function split({ instances, ...shared }: DeclaredOptions): { name: string; options: RedisOptions }[] | undefined {
  return instances?.map(({ name, ...own }, index) => {
    const options = { ...shared, ...own, instance: index + 1 } as RedisOptions;
    const server = formatAddress(parseRedisAddress(own.address) ?? { host: own.address, port: 0 });
    return { name: name ?? (options.database === 0 ? server : `${server}/${options.database}`), options };
  });
}

function check({ options }: SenderConfig<DeclaredOptions>, report: Report): void {
  if (!options.address && !options.instances)
    report(['options', 'address'], 'address is required, such as localhost:6379');
  if (options.address && options.instances) report(['options', 'instances'], 'give address or instances, not both');
  const servers = split(options);
  if (!servers) checkTls(options.tls, options.credentials_uri, report, ['options']);
  const names = servers?.map(({ name }) => name) ?? [];
  for (const [index, { name, options: own }] of servers?.entries() ?? []) {
    checkTls(own.tls, own.credentials_uri, report, ['options', 'instances', index]);
    if (names.indexOf(name) < index) report(['options', 'instances', index, 'address'], `${name} is listed twice`);
  }
}

export const spec: TransportSpec = { sender: { options: senderOptions, kind: 'remote', split, check } };
