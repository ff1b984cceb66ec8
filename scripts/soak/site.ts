import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { GatewayProcess, type Loose } from '../../test/support/gateway-process.ts';
import { startMosquitto } from '../../test/support/mosquitto.ts';
import { startRedis } from '../../test/support/redis.ts';
import { freePort } from '../../test/support/server-process.ts';
import { TcpProxy } from '../../test/support/tcp-proxy.ts';
import { capMemory, mountSmallDisk } from './box.ts';
import { type Ports, soakConfig } from './config.ts';
import { startRelays } from './relays.ts';

const KEEP_EVERYTHING = { config: ['max_queued_messages 0'] };

export type Site = Awaited<ReturnType<typeof startSite>>;

/** A gateway with little memory and a small disk, between real servers, with a link that can be cut to each. */
export async function startSite(withPulsar: boolean) {
  const [upstream, central, redis, relays] = await Promise.all([
    startMosquitto(KEEP_EVERYTHING),
    startMosquitto(KEEP_EVERYTHING),
    startRedis(),
    startRelays(withPulsar),
  ]);
  const links = {
    upstream: await TcpProxy.start(upstream.port),
    central: await TcpProxy.start(central.port),
    redis: await TcpProxy.start(redis.port),
    ...Object.fromEntries(relays.flatMap(({ id, link }) => (link ? [[id, link]] : []))),
  };
  const ports: Ports = {
    http: await freePort(),
    mqtt: await freePort(),
    amqp091: await freePort(),
    amqp10: await freePort(),
    alerts: await freePort(),
    upstream: links.upstream.port,
    central: links.central.port,
    redis: links.redis.port,
  };
  const config = (edition: number): Loose => soakConfig(edition, ports, relays);

  const directory = mkdtempSync(join(tmpdir(), 'edgebridge-soak-'));
  const gateway = new GatewayProcess(directory, config(0), { prefix: capMemory() });
  const unmount = mountSmallDisk(gateway.stateDir);
  await gateway.start();
  await gateway.waitUntilSubscribed();

  const stop = async (): Promise<void> => {
    await gateway.kill();
    await Promise.all([upstream, central, redis, ...relays].map((server) => server.stop?.()));
    unmount();
    rmSync(directory, { recursive: true });
  };
  return { gateway, upstream, central, redis, relays, links, ports, config, stop };
}
