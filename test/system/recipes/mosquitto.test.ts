import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { expect } from 'vitest';
import { connectMqtt } from '../../support/mqtt.ts';
import { recipeTest } from '../../support/recipe.ts';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { freePort, spawnServer } from '../../support/server-process.ts';

// The test stops and starts the servers itself, where the page has systemctl.
recipeTest('mosquitto', 'a device keeps its address and login, and its retained message', async (recipe) => {
  const [etc, home, port] = [scratchDir(), scratchDir(), await freePort()];
  const login = { username: 'admin', password: 'its password' };
  execFileSync('mosquitto_passwd', ['-c', '-b', join(etc, 'passwd'), login.username, login.password]);
  const conf = [`user ${userInfo().username}`, `listener ${port} 127.0.0.1`, `password_file ${etc}/passwd`, ''];
  writeFileSync(join(etc, 'mosquitto.conf'), conf.join('\n'));
  const mosquitto = await spawnServer(['/usr/sbin/mosquitto', '-c', join(etc, 'mosquitto.conf')], /running/);
  cleanUp(mosquitto.kill);
  await (await connectMqtt(port, login)).publishAsync('doors/front', 'shut', { qos: 1, retain: true });

  const gateway = await recipe.startBox();
  await gateway.stop();
  recipe.replace({
    '/etc/mosquitto': etc,
    '/var/lib/edgebridge': gateway.stateDir,
    'localhost:1883': `127.0.0.1:${port}`,
    'old-pi.lan:1883': `127.0.0.1:${port} --username admin --password 'its password'`,
    'sudo edgebridge status': '',
  });
  const preview = await recipe.run('migrate /etc/mosquitto/mosquitto.conf\n', { cwd: home });
  mkdirSync(join(home, 'old'));
  cpSync(etc, join(home, 'old', etc), { recursive: true });
  await recipe.run('--root old', { cwd: home });
  expect(readFileSync(join(home, 'new.yaml'), 'utf8')).toContain(`127.0.0.1:${port}`);
  await recipe.run('--retained-from localhost', { cwd: home });
  await recipe.run('cp new.yaml', { cwd: home });
  await mosquitto.kill();

  expect(readFileSync(gateway.configFile, 'utf8')).toBe(preview);
  await gateway.restart(`${preview}\nhttp: { listen: "127.0.0.1:0" }\n`);
  const device = await connectMqtt(port, login);
  await device.subscribeAsync('doors/#');
  expect(await device.waitForMessages(1)).toMatchObject([{ payload: Buffer.from('shut'), retain: true }]);
});
