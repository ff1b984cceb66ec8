import { type ChildProcess, execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Card } from './card.ts';
import { eventually } from './patience.ts';

export interface Ports {
  http: number;
  mqtt: number;
  ssh: number;
}

export interface VmOptions {
  machine: 'virt' | 'raspi3b';
  ports: Ports;
  sshKeyFile: string;
  /** The guest's address, when the set-up file fixes it. */
  address?: string;
}

// Emulation is many times slower than a Pi, and may be suspended.
const SLOW_MACHINE = 'systemd.default_timeout_start_sec=900 systemd.default_device_timeout_sec=900';

function machineArguments(card: Card, machine: VmOptions['machine']) {
  // The Pi's firmware would fill in the name of the serial port.
  const commandLine = (port: string) => `${card.read('cmdline.txt').trim().replace('serial0', port)} ${SLOW_MACHINE}`;
  const serial = ['-serial', `file:${join(card.folder, 'serial.log')}`];
  if (machine === 'virt') {
    return [
      ['-M', 'virt', '-cpu', 'cortex-a53', '-m', '512'],
      // A Pi has no clock that runs while it is off.
      ['-rtc', 'base=2001-01-01'],
      ['-drive', `if=virtio,format=raw,file=${card.path},readonly=${card.isWriteProtected ? 'on' : 'off'}`],
      ['-device', 'virtio-net-pci,netdev=lan,romfile='],
      ['-device', 'i6300esb', '-action', 'watchdog=none'],
      serial,
      ['-append', commandLine('ttyAMA0')],
    ];
  }
  return [
    ['-M', 'raspi3b', '-accel', 'tcg,thread=single', '-dtb', card.extract('bcm2837-rpi-3-b.dtb')],
    ['-drive', `if=sd,format=raw,file=${card.path}`],
    ['-device', 'usb-net,netdev=lan'],
    // The first port is wired to Bluetooth.
    ['-serial', 'null', ...serial],
    // QEMU resets this machine the moment that its watchdog is armed.
    ['-append', `${commandLine('ttyS1')} systemd.watchdog_sec=off`],
  ];
}

/** One boot of a card. The guest can reach nothing, and is reached through ports on loopback. */
export class Vm {
  readonly url: string;
  readonly mqttPort: number;
  readonly #options: VmOptions;
  readonly #card: Card;
  readonly #qemu: ChildProcess;
  readonly #exit: Promise<unknown>;

  constructor(card: Card, options: VmOptions) {
    const { machine, ports, address = '' } = options;
    const forwards = Object.entries({ 8080: ports.http, 1883: ports.mqtt, 22: ports.ssh }).map(
      ([guest, host]) => `hostfwd=tcp:127.0.0.1:${host}-${address}:${guest}`,
    );
    const args = [
      ['-display', 'none', '-no-reboot', '-monitor', 'stdio'],
      ['-kernel', card.extract('vmlinuz'), '-initrd', card.extract('initrd.img')],
      ['-netdev', ['user,id=lan,restrict=on', ...forwards].join(',')],
      ...machineArguments(card, machine),
    ];
    this.url = `http://127.0.0.1:${ports.http}`;
    this.mqttPort = ports.mqtt;
    this.#options = options;
    this.#card = card;
    this.#qemu = spawn('qemu-system-aarch64', args.flat(), { stdio: ['pipe', 'ignore', 'inherit'] });
    this.#exit = once(this.#qemu, 'exit');
  }

  get isOn() {
    return this.#qemu.exitCode === null && this.#qemu.signalCode === null;
  }

  get screen() {
    return readFileSync(join(this.#card.folder, 'serial.log'), 'utf8');
  }

  get hasOopsed() {
    return this.screen.includes('Internal error: Oops');
  }

  async ready() {
    const isReady = async () =>
      (await fetch(`${this.url}/api/v1/monitor/ready`, { signal: AbortSignal.timeout(5000) })).ok;
    await eventually('the gateway', () => !this.isOn || this.hasOopsed || isReady()).catch((error) => {
      throw new Error(`the gateway did not start:\n${this.screen}`, { cause: error });
    });
    if (!this.isOn || this.hasOopsed) throw new Error(`the machine stopped:\n${this.screen}`);
  }

  /** Runs a shell command as `admin`, and rejects if it fails. */
  async ssh(command: string, input = '') {
    const { ports, sshKeyFile } = this.#options;
    const settings = [
      'BatchMode=yes',
      'IdentitiesOnly=yes',
      'IdentityAgent=none',
      'LogLevel=ERROR',
      // A changed host key fails the test.
      'StrictHostKeyChecking=accept-new',
      `UserKnownHostsFile=${join(this.#card.folder, 'known_hosts')}`,
    ].flatMap((setting) => ['-o', setting]);
    const args = ['-F', 'none', '-i', sshKeyFile, '-p', `${ports.ssh}`, ...settings, 'admin@127.0.0.1', command];
    const running = promisify(execFile)('ssh', args);
    running.child.stdin?.on('error', () => {}).end(input);
    return (await running).stdout.trim();
  }

  /** Until now it does nothing when it fires, since suspending the emulator makes it fire. */
  letWatchdogCutPower() {
    this.#qemu.stdin?.write('watchdog_action poweroff\n');
  }

  async cutPower() {
    this.#qemu.kill('SIGKILL');
    await this.#exit;
  }
}
