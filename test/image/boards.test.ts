// No emulator runs these boards' firmware, and none runs a Pi 5. So the card is checked against what each would ask for.

import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { card, flashCard } from './board.ts';
import { unpackRoot } from './bundles.ts';
import { readTree, type TreeNode, withSuppliers } from './device-tree.ts';
import { BOARDS, type Board, loadSystem, PI_3, PI_5, PI_5_D0 } from './firmware.ts';

/** Chips that are found on a bus, not in the tree. */
const ON_A_BUS: Record<string, string[]> = {
  'Pi 3 B': ['smsc95xx', 'smsc'],
  'Pi 3 B+': ['lan78xx', 'microchip'],
  'Pi 4 B': ['xhci_pci', 'broadcom'],
  'Pi 400': ['xhci_pci', 'broadcom'],
  [PI_5.name]: ['broadcom', 'xhci_plat_hcd'],
  [PI_5_D0.name]: ['broadcom', 'xhci_plat_hcd'],
};

let root: string;
let kernel: Buffer;
let aliases: string[][];
let inRoot: Set<string>;
let inRamDisk: Set<string>;

const shell = (script: string, ...args: string[]) => execFileSync('bash', ['-c', script, ...args]).toString();
const moduleNames = (paths: string) =>
  new Set(paths.match(/[\w-]+(?=\.ko\b)/g).map((name) => name.replaceAll('-', '_')));
const treeOf = (board: Board, isTryboot = false) => readTree(loadSystem(card, board, isTryboot).tree);
const isA = (node: TreeNode, kind: RegExp) =>
  node.isEnabled && node.strings('compatible').some((name) => kind.test(name));

/** The modules that could drive a node; none if the kernel itself does. Undefined if nothing does. */
function driversOf(node: TreeNode) {
  const names = node.strings('compatible').map((name) => name.replace(/^pci(\w+),(\w+)/, 'pci $1 $2'));
  const matches = (alias: string, name: string) => {
    const [, vendor, device] = name.toUpperCase().split(' ');
    return device
      ? alias.startsWith(`pci:v${vendor.padStart(8, '0')}d${device.padStart(8, '0')}`)
      : alias === `of:N*T*C${name}`;
  };
  const modules = aliases
    .filter(([, alias]) => names.some((name) => matches(alias, name)))
    .map(([, , module]) => module);
  if (modules.length > 0) return modules;
  return names.length === 0 || names.some((name) => kernel.includes(`${name}\0`)) ? [] : undefined;
}

function withoutDriver(devices: TreeNode[], nodes: TreeNode[], modules: Set<string>) {
  return devices
    .flatMap((device) => withSuppliers(device, nodes))
    .filter((node) => {
      const drivers = driversOf(node);
      return !node.isEnabled || !drivers || (drivers.length > 0 && !drivers.some((name) => modules.has(name)));
    })
    .map(({ path }) => path);
}

beforeAll(() => {
  flashCard('boards');
  root = unpackRoot(card.folder);
  const system = loadSystem(card, PI_3);
  kernel = readFileSync(system.kernel);
  aliases = shell('grep -E "^alias (of|pci):" "$0"/usr/lib/modules/*/modules.alias', root)
    .split('\n')
    .filter(Boolean)
    .map((line) => line.split(' '));
  inRoot = moduleNames(
    shell('find "$0"/usr/lib/modules -name "*.ko*"; cat "$0"/usr/lib/modules/*/modules.builtin', root),
  );
  inRamDisk = moduleNames(shell('lsinitramfs "$0"; cat "$1"/usr/lib/modules/*/modules.builtin', system.ramDisk, root));
});

describe.each(BOARDS)('$name', (board) => {
  test('finds its card, USB and watchdog with the RAM disk alone', () => {
    const nodes = treeOf(board);
    const isRadioSlot = (node: TreeNode) => nodes.some((child) => child.parent === node && isA(child, /fmac/));
    const [slots, usb, watchdogs] = [/sdhost|sdhci|emmc2/, /bcm2835-usb|dwc3|bcm2711-pcie/, /pm-wdt/].map((kind) =>
      nodes.filter((node) => isA(node, kind) && !isRadioSlot(node)),
    );
    expect([slots.length, Math.sign(usb.length), watchdogs.length]).toEqual([1, 1, 1]);
    expect(withoutDriver([...slots, ...usb, ...watchdogs], nodes, inRamDisk)).toEqual([]);
    expect([...inRamDisk]).toEqual(expect.arrayContaining(['bcm2835_wdt', 'mmc_block', 'erofs', 'ramoops']));
  });

  test('has drivers for its network and its thermometer, and a way to ask for a trial start', () => {
    const nodes = treeOf(board);
    const radios = nodes.filter((node) => isA(node, /fmac/));
    const others = nodes.filter((node) => isA(node, /genet-v5|rp1-gem|-thermal|gpio-fan|bcm2835-firmware|ramoops/));
    expect(radios).toHaveLength(1);
    expect(others.flatMap((node) => node.strings('compatible')).join()).toMatch(
      /^(?=.*thermal)(?=.*firmware)(?=.*ramoops)/,
    );
    expect(withoutDriver([...radios.map(({ parent }) => parent), ...others], nodes, inRoot)).toEqual([]);
    const modules = [
      'brcmfmac',
      'brcmfmac_wcc',
      'brcmfmac_cyw',
      'cdc_ether',
      'r8152',
      'tryboot',
      ...(ON_A_BUS[board.name] ?? []),
    ];
    expect(modules.filter((name) => !inRoot.has(name))).toEqual([]);
  });

  test("has its radio's firmware and settings", () => {
    const [model] = treeOf(board)[0].strings('compatible');
    const chip = /3-model-b$|zero-2/.test(model) ? '43430' : model.endsWith('400') ? '43456' : '43455';
    const has = (ending: string) =>
      [`.${model}`, ''].some((variant) =>
        existsSync(join(root, `usr/lib/firmware/brcm/brcmfmac${chip}-sdio${variant}.${ending}`)),
      );
    expect(['bin', 'txt', 'clm_blob'].filter((ending) => !has(ending))).toEqual([]);
  });

  test('prints on the serial port that its tree names, which is not the Bluetooth one', () => {
    const nodes = treeOf(board);
    const at = (path: string) => nodes.find((node) => node.path === path);
    const [, number] = /^serial(\d+)/.exec(at('/chosen').strings('stdout-path')[0]);
    const port = at(at('/aliases').strings(`serial${number}`)[0]);
    expect(nodes.filter(({ parent }) => parent === port)).toEqual([]);
    expect(loadSystem(card, board).commandLine).toContain(
      `console=${isA(port, /pl011/) ? 'ttyAMA' : 'ttyS'}${number},`,
    );
  });

  test('starts the other system for a trial, with its watchdog asked for', () => {
    const config = card.read('config.txt');
    card.write('tryboot.txt', config + card.read('system-a/trial-config.txt'));
    const { commandLine, settings } = loadSystem(card, board, true);
    expect(commandLine.startsWith(`${loadSystem(card, board).commandLine} edgebridge.trial `)).toBe(true);
    const nodes = treeOf(board, true);
    const [path] = nodes.find((node) => node.path === '/aliases').strings('watchdog');
    const isEarly = nodes.find((node) => node.path === path)?.properties.has('early-watchdog');
    expect(isEarly ?? Number(settings.kernel_watchdog_timeout) > 0).toBe(true);
  });
});

test("the D0 overlay makes of the Pi 5's tree what Debian's own D0 tree has", () => {
  const facts = (nodes: TreeNode[]) =>
    nodes.flatMap(({ path, properties }) =>
      [...properties].map(([name, value]) => `${path} ${name} ${value.toString('hex')}`),
    );
  const debian = (name: string) =>
    facts(readTree(shell(`. scripts/package/cache.sh; ls "$cache"/trimmed-*/trees/${name}.dtb`).trim()));
  const changes = (from: string[], to: string[]) =>
    to.filter((fact) => !from.includes(fact) && !/^ (model|compatible) | gpio-line-names /.test(fact));
  const expected = changes(debian('bcm2712-rpi-5-b'), debian('bcm2712-d-rpi-5-b'));
  expect(expected.length).toBeGreaterThan(0);
  expect(changes(facts(treeOf(PI_5)), facts(treeOf(PI_5_D0))).sort()).toEqual(expected.sort());
});

test("a Pi 5's bootloader finds where to write the addresses of its Wi-Fi and Ethernet", () => {
  const nodes = treeOf(PI_5_D0);
  for (const alias of ['wifi0', 'ethernet0']) {
    const [path] = nodes.find((node) => node.path === '/aliases').strings(alias);
    expect(nodes.find((node) => node.path === path).properties.get('local-mac-address')).toHaveLength(6);
  }
});

test("a Pi 5's battery clock has a driver", () => {
  const clocks = treeOf(PI_5_D0).filter((node) => isA(node, /rtc/));
  expect(clocks.map(driversOf)).toEqual([['firmware_rtc']]);
});

test("a Zero 2 W's other radio takes its firmware from the boot drive", () => {
  for (const ending of ['bin', 'txt', 'clm_blob']) {
    const link = join(root, `usr/lib/firmware/updates/brcm/brcmfmac43430b0-sdio.${ending}`);
    expect(readlinkSync(link)).toBe(`/boot/firmware/brcmfmac43436-sdio.${ending}`);
  }
});
