import { type ChildProcess, execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { Card } from './card.ts';
import { loadSystem, PI_3 } from './firmware.ts';
import { eventually } from './patience.ts';

export interface Ports {
  http: number;
  stream: number;
  plainHttp: number;
  mqtt: number;
  ssh: number;
}

export interface VmOptions {
  machine: 'virt' | 'raspi3b';
  ports: Ports;
  sshKeyFile: string;
  /** The guest's address, when the set-up file fixes it. */
  address?: string;
  hasNetwork?: boolean;
  kernelArguments?: string;
  /** Adds the Pi 5's battery clock to the tree of `raspi3b`. QEMU leaves its requests unanswered. */
  hasBatteryClock?: boolean;
}

// Emulation is many times slower than a Pi, and may be suspended.
const SLOW_MACHINE = 'systemd.default_timeout_start_sec=900 systemd.default_device_timeout_sec=900';
const TRYBOOT_FLAG = 'the tryboot flag is set';
const FLAG_ON_SCREEN = `f /run/modprobe.d/virt.conf - - - - install tryboot echo ${TRYBOOT_FLAG} >/dev/ttyAMA0`;
/** What a Pi has from its firmware and device tree: a way to ask for a trial, and memory for the log of a panic. */
const AS_ON_A_PI = [
  `systemd.set_credential_binary=tmpfiles.extra:${btoa(FLAG_ON_SCREEN)}`,
  'reserve_mem=1M:4096:panics ramoops.mem_name=panics ramoops.record_size=16384',
].join(' ');

/**
 * A board with power: it restarts as often as its system does, each time from the files that the firmware would pick.
 * The guest can reach nothing, and is reached through ports on loopback.
 */
export class Vm {
  readonly url: string;
  readonly streamUrl: string;
  readonly ports: Ports;
  readonly mqttPort: number;
  /** One for each start so far, such as `a` or `b on trial`. */
  readonly starts: string[] = [];
  isOn = true;
  readonly #options: VmOptions;
  readonly #card: Card;
  readonly #memory: string;
  readonly #off: Promise<void>;
  #qemu: ChildProcess;
  #watchdogAction = 'none';

  constructor(card: Card, options: VmOptions) {
    this.url = `http://127.0.0.1:${options.ports.http}`;
    this.streamUrl = `http://127.0.0.1:${options.ports.stream}`;
    this.ports = options.ports;
    this.mqttPort = options.ports.mqtt;
    this.#options = options;
    this.#card = card;
    this.#memory = `/dev/shm/edgebridge-vm-${options.ports.http}`;
    writeFileSync(this.#log('serial'), '');
    this.#off = this.#run();
  }

  get screen() {
    return readFileSync(this.#log('serial'), 'utf8');
  }

  /** What the guest asked of the emulated hardware, and got no answer to. */
  get unemulated() {
    return readFileSync(this.#log('unemulated'), 'utf8');
  }

  async ready() {
    const hasOopsed = () => this.screen.includes('Internal error: Oops');
    const isReady = async () =>
      (await fetch(`${this.url}/api/v1/monitor/ready`, { signal: AbortSignal.timeout(5000) })).ok;
    await eventually('the gateway', () => !this.isOn || hasOopsed() || isReady()).catch((error) => {
      throw new Error(`the gateway did not start:\n${this.screen}`, { cause: error });
    });
    if (!this.isOn || hasOopsed()) throw new Error(`the machine stopped:\n${this.screen}`);
  }

  /** Runs a shell command as `admin`, and rejects if it fails. */
  async ssh(command: string, input: string | Buffer = '') {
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

  /** It does nothing unless a test asks, since suspending the emulator makes it fire. */
  letWatchdogReset(isAllowed: boolean) {
    this.#watchdogAction = isAllowed ? 'reset' : 'none';
    this.#qemu.stdin?.write(`watchdog_action ${this.#watchdogAction}\n`);
  }

  async cutPower() {
    this.isOn = false;
    this.#qemu.kill('SIGKILL');
    await this.#off;
  }

  #log(name: string) {
    return join(this.#card.folder, `${name}.log`);
  }

  async #run() {
    try {
      for (let isTryboot = false; this.isOn; ) {
        const seen = this.screen.length;
        this.#qemu = spawn('qemu-system-aarch64', this.#arguments(isTryboot), { stdio: ['pipe', 'ignore', 'inherit'] });
        this.#qemu.stdin.on('error', () => {});
        const [status] = await once(this.#qemu, 'exit');
        const printed = this.screen.slice(seen);
        if (status !== 0 || printed.includes('reboot: Power down')) return;
        isTryboot = printed.includes(TRYBOOT_FLAG);
      }
    } finally {
      this.isOn = false;
      rmSync(this.#memory, { force: true });
    }
  }

  #arguments(isTryboot: boolean) {
    const { machine, ports, address = '', hasNetwork = true, kernelArguments = '' } = this.#options;
    const card = this.#card;
    const system = loadSystem(card, PI_3, isTryboot);
    if (this.#options.hasBatteryClock)
      execFileSync('fdtput', ['-p', '-ts', system.tree, '/battery-clock', 'compatible', 'edgebridge,firmware-rtc']);
    const commandLine = `${system.commandLine} ${SLOW_MACHINE} ${kernelArguments}`;
    this.starts.push(/rauc\.slot=(.)/.exec(commandLine)[1] + (isTryboot ? ' on trial' : ''));
    const forwards = Object.entries({
      8080: ports.http,
      8081: ports.stream,
      80: ports.plainHttp,
      1883: ports.mqtt,
      22: ports.ssh,
    }).map(([guest, host]) => `hostfwd=tcp:127.0.0.1:${host}-${address}:${guest}`);
    const network = (device: string) =>
      hasNetwork
        ? ['-netdev', ['user,id=lan,restrict=on', ...forwards].join(','), '-device', device]
        : ['-nic', 'none'];
    const common = [
      ['-display', 'none', '-no-reboot', '-monitor', 'stdio', '-d', 'unimp', '-D', this.#log('unemulated')],
      ['-kernel', system.kernel, '-initrd', system.ramDisk],
      ['-chardev', `file,id=screen,append=on,path=${this.#log('serial')}`],
    ];
    const virt = [
      ['-M', 'virt,memory-backend=ram', '-cpu', 'cortex-a53', '-m', '512'],
      // While it is busy, its clock counts instructions, so that a loaded host sets off none of its timeouts.
      ['-icount', 'shift=1'],
      // Memory keeps its contents through a reset.
      ['-object', `memory-backend-file,id=ram,size=512M,share=on,mem-path=${this.#memory}`],
      // A Pi has no clock that runs while it is off.
      ['-rtc', 'base=2001-01-01'],
      ['-drive', `if=virtio,format=raw,file=${card.path},readonly=${card.isWriteProtected ? 'on' : 'off'}`],
      network('virtio-net-pci,netdev=lan,romfile='),
      ['-device', 'i6300esb', '-action', `watchdog=${this.#watchdogAction}`],
      ['-serial', 'chardev:screen'],
      ['-append', `${commandLine.replace('ttyAMA10', 'ttyAMA0')} ${AS_ON_A_PI}`],
    ];
    const raspi3b = [
      ['-M', 'raspi3b', '-accel', 'tcg,thread=single', '-dtb', system.tree],
      ['-drive', `if=sd,format=raw,file=${card.path}`],
      network('usb-net,netdev=lan'),
      // The first port is wired to Bluetooth.
      ['-serial', 'null', '-serial', 'chardev:screen'],
      // QEMU resets this machine the moment that its watchdog is armed.
      ['-append', `${commandLine} systemd.watchdog_sec=off`],
    ];
    return [...common, ...(machine === 'virt' ? virt : raspi3b)].flat();
  }
}
