import { makeCertificates } from '../../support/certificates.ts';
import { startMosquitto } from '../../support/mosquitto.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { freePort } from '../../support/server-process.ts';

/**
 * Mosquitto in place of a service on the internet. `address` takes these logins, and `certificateAddress` a client
 * certificate. With `trust` in its environment, a gateway takes the test's authority for a public one.
 */
export async function startCloud(users: Record<string, string>) {
  const certificates = makeCertificates(scratchDir());
  const { ca, serverCert, serverKey } = certificates;
  const ports = [await freePort(), await freePort()];
  const listeners = ports.flatMap((port) => [
    `listener ${port} 127.0.0.1`,
    `certfile ${serverCert}`,
    `keyfile ${serverKey}`,
  ]);
  const config = [...listeners, `cafile ${ca}`, 'require_certificate true', 'use_identity_as_username true'];
  const mosquitto = await startMosquitto({ users: { ...users, tester: 'tester' }, config });
  cleanUp(mosquitto.stop);
  const [address, certificateAddress] = ports.map((port) => `127.0.0.1:${port}`);
  const client = await connectMqtt(mosquitto.port, { username: 'tester', password: 'tester' });
  return { address, certificateAddress, certificates, client, trust: { NODE_EXTRA_CA_CERTS: ca } };
}
