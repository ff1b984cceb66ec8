import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { SerialQueue } from '../../src/core/serial-queue.ts';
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
  const webhookPort = await freePort();
  const links = {
    upstream: await TcpProxy.start(upstream.port),
    central: await TcpProxy.start(central.port),
    redis: await TcpProxy.start(redis.port),
    webhook: await TcpProxy.start(webhookPort),
    ...Object.fromEntries(relays.flatMap(({ id, link }) => (link ? [[id, link]] : []))),
  };
  const ports: Ports = {
    http: await freePort(),
    mqtt: await freePort(),
    amqp091: await freePort(),
    amqp10: await freePort(),
    upstream: links.upstream.port,
    central: links.central.port,
    centre: links.central.port,
    redis: links.redis.port,
    webhook: links.webhook.port,
  };
  let edition = 0;
  const nextConfig = (moved: Partial<Ports> = {}): Loose => soakConfig(edition++, { ...ports, ...moved }, relays);

  const directory = mkdtempSync(join(tmpdir(), 'edgebridge-soak-'));
  const gateway = new GatewayProcess(directory, nextConfig(), { prefix: capMemory() });
  const unmount = mountSmallDisk(gateway.stateDir);
  await gateway.start();
  await gateway.waitUntilSubscribed();

  const stop = async (): Promise<void> => {
    await gateway.kill();
    await Promise.all([upstream, central, redis, ...relays].map((server) => server.stop?.()));
    unmount();
    rmSync(directory, { recursive: true });
  };
  // These take turns, since a repair waits for room on a full disk.
  const diskFaults = new SerialQueue();
  return { gateway, upstream, central, redis, relays, links, ports, webhookPort, diskFaults, nextConfig, stop };
}
