// The emulated board of one test file, and the card that is in it.

import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect } from 'vitest';
import { version } from '../../package.json';
import { freePort } from '../support/server-process.ts';
import { Card } from './card.ts';
import { eventually } from './patience.ts';
import { Vm, type VmOptions } from './vm.ts';

export const NAME = `edgebridge-${version}-arm64`;
export const IMAGE = `build/${NAME}.img.xz`;
const REPORT = 'edgebridge-report.txt';
const folder = mkdtempSync(join(tmpdir(), 'edgebridge-image-'));
const sshKeyFile = join(folder, 'id_ed25519');
export let card: Card;
export let vm: Vm;

export function flashCard(name: string) {
  card = new Card(IMAGE, join(folder, name));
}

export function publicSshKey() {
  if (!existsSync(sshKeyFile)) execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', sshKeyFile]);
  return readFileSync(`${sshKeyFile}.pub`, 'utf8').trim();
}

/** Cuts the power, if there is any, and gives it again. */
export async function plugIn(machine: VmOptions['machine'], options: Partial<VmOptions> = {}) {
  await vm?.cutPower();
  const ports = {
    http: await freePort(),
    stream: await freePort(),
    plainHttp: await freePort(),
    mqtt: await freePort(),
    ssh: await freePort(),
  };
  vm = new Vm(card, { machine, ports, sshKeyFile, ...options });
}

export async function powerOn(machine: VmOptions['machine'], address?: string) {
  await plugIn(machine, { address });
  await vm.ready();
}

/** Runs a command on the box, again and again until it succeeds. */
export async function ssh(command: string, input?: string | Buffer) {
  return (await eventually(command, async () => ({ output: await vm.ssh(command, input) }))).output;
}

export function reportWith(pattern: RegExp) {
  return eventually(`a report with ${pattern}`, () => {
    const report = card.read(REPORT);
    if (!pattern.test(report)) throw new Error(report);
    return report;
  });
}

export async function logInByCode() {
  const [, code] = /Login code +(\S+)/.exec(await reportWith(/Login code/));
  await eventually('the code on the screen', () => vm.screen.includes(code));
  const body = JSON.stringify({ secret: code });
  const logIn = () =>
    fetch(`${vm.url}/api/v1/session`, { method: 'POST', headers: { 'Content-Type': 'application/json' }, body });
  const reply = await eventually('an answer', logIn);
  expect(reply.status).toBe(200);
  const { admin_key: adminKey } = await reply.json();
  expect((await logIn()).status).toBe(401);
  expect(await reportWith(/with your admin key.*mistakes/is)).not.toContain(code);
  return { adminKey, cookie: reply.headers.get('set-cookie').split(';')[0] };
}

afterAll(async () => {
  await vm?.cutPower();
  rmSync(folder, { recursive: true });
});
