// The files that `npm run image` wrote, and one card that lives through the tests in order.

import { execFileSync } from 'node:child_process';
import { readFileSync, statSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { beforeAll, describe, expect, test } from 'vitest';
import { connectMqtt } from '../support/mqtt.ts';
import {
  card,
  flashCard,
  IMAGE,
  logInByCode,
  NAME,
  plugIn,
  powerOn,
  publicSshKey,
  reportWith,
  ssh,
  vm,
} from './board.ts';
import { addLogin, callAdmin, publishAndRead } from './device.ts';

test('the image is at most 300 MB, and comes with its checksum and package list', () => {
  expect(statSync(IMAGE).size).toBeLessThanOrEqual(300e6);
  execFileSync('sha256sum', ['--check', `${NAME}.img.xz.sha256`], { cwd: 'build' });
  expect(readFileSync(`build/${NAME}.packages.txt`, 'utf8')).toMatch(/^deb edgebridge .*^deb nodejs .*^npm lmdb /ms);
});

test('its manifest has what Raspberry Pi Imager needs to offer it, check it and ask for Wi-Fi', () => {
  const { imager, os_list } = JSON.parse(readFileSync(`build/${NAME}.rpi-imager-manifest`, 'utf8'));
  const unpacked = (command: string) => execFileSync('sh', ['-c', `xz -dc "$0" | ${command}`, IMAGE]).toString();
  expect(os_list).toEqual([
    {
      name: NAME,
      description: expect.any(String),
      icon: pathToFileURL('build/edgebridge.svg').href,
      url: pathToFileURL(IMAGE).href,
      extract_size: Number(unpacked('wc -c')),
      extract_sha256: unpacked('sha256sum').slice(0, 64),
      image_download_size: statSync(IMAGE).size,
      release_date: expect.stringMatching(/^\d{4}-\d\d-\d\d$/),
      init_format: 'cloudinit',
      devices: imager.devices[0].tags,
    },
  ]);
});

describe('an untouched card on raspi3b', () => {
  beforeAll(async () => {
    for (let attempt = 1; ; attempt++) {
      flashCard(`untouched-${attempt}`);
      try {
        return await powerOn('raspi3b');
      } catch (error) {
        // The SD driver does not survive the emulator being suspended in the middle of a transfer.
        if (attempt === 3 || !vm.screen.includes('timeout waiting for hardware interrupt')) throw error;
        console.log('the SD controller timed out; starting again with a new card');
      }
    }
  });

  test('reports a name of its own and the address that it was given', async () => {
    const report = await reportWith(/10\.0\.2\.15:8080.*No mistakes/s);
    expect(report).toMatch(/http:\/\/edgebridge-[0-9a-f]{6}\.local\s/);
    expect((await fetch(vm.url)).headers.get('content-type')).toContain('text/html');
  });

  test('lets nobody in without a key or login, and runs no SSH', async () => {
    expect((await fetch(`${vm.url}/events/all`)).status).toBe(401);
    expect((await fetch(`${vm.streamUrl}/events/all`)).status).toBe(401);
    await expect(connectMqtt(vm.mqttPort)).rejects.toThrow(/not authorized|bad user/i);
    await expect(vm.ssh('true')).rejects.toThrow(/Connection (closed|reset)/);
  });

  test("takes the one-time code, erases it, and streams a device's reading", async () => {
    const { adminKey, cookie } = await logInByCode();
    await addLogin(vm, adminKey);
    expect(await publishAndRead(vm, `${vm.url}/events/all`, { cookie })).toMatchObject({ payload: { value: 4.5 } });
    expect(await callAdmin(vm, adminKey, 'system')).toMatchObject({ http_engine: 'uws' });
  });

  test("asks the firmware for a trial start through the Pi's mailbox, and has memory for the log of a panic", async () => {
    await vm.cutPower();
    card.fillIn({ ssh_key: publicSshKey() });
    // A trial start relies on a watchdog that waits longer than its hardware can count.
    await plugIn('raspi3b', { kernelArguments: 'bcm2835_wdt.heartbeat=180', hasBatteryClock: true });
    expect(await ssh('cat /sys/class/watchdog/watchdog0/timeout /sys/module/pstore/parameters/backend')).toBe(
      '180\nramoops',
    );
    expect(vm.unemulated).not.toContain('0x00038064');
    await vm.ssh('sudo modprobe tryboot');
    expect(vm.unemulated).toContain('0x00038064');
  });

  test("asks the firmware for the time of a Pi 5's battery clock, and keeps its own when that says 1970", async () => {
    expect(await ssh('cat /sys/class/rtc/rtc0/name')).toContain('firmware-rtc');
    expect(vm.unemulated).toContain('0x00030087');
    expect(Number(await ssh('date +%Y'))).toBeGreaterThan(2025);
  });
});
