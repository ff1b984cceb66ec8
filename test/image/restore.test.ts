import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { card, flashCard, powerOn, publicSshKey, ssh, vm } from './board.ts';
import { callAdmin } from './device.ts';

const KEY = 'admin-key-of-the-new-card';

test('a freshly flashed card takes a backup of 0.2.0 by upload, with its waiting messages', async () => {
  flashCard('restored');
  // The backup's config names this variable. The uplink stays down, so its outbox keeps what it holds.
  card.fillIn({ admin_key: KEY, ssh_key: publicSshKey(), variable: 'UPLINK=tcp://127.0.0.1:1884' });
  await powerOn('virt');
  const backup = new Blob([readFileSync('test/upgrade/0.2.0/site.backup')]);
  expect(await callAdmin(vm, KEY, 'restore', backup)).toMatchObject({ version: '0.2.0', missing: [] });

  // That config listens on the box's loopback alone.
  const status = JSON.parse(await ssh('sudo edgebridge status --json | tr -d "\\n" | grep /events/panel'));
  expect(status).toMatchObject({ id: 'shed', store: { state: 'ok' }, dlq: { count: 1 } });
  expect(status.parts.find(({ id }) => id === 'uplink').backlog).toBe(2);
  expect(vm.starts).toEqual(['a']);
});
