// Plays the Raspberry Pi's firmware, which no emulator runs: from config.txt, it picks the files that a board would
// start. The rules are those of Raspberry Pi's documentation of config.txt, tryboot and device trees.

import { execFileSync } from 'node:child_process';
import type { Card } from './card.ts';

export interface Board {
  name: string;
  /** The sections of config.txt that apply to it. */
  filters: string[];
  /** The stages of the firmware that come from the card. The others are in the board's EEPROM. */
  stages: string[];
  /** The device tree's name in Raspberry Pi's kernel, and in the mainline kernel if that differs. */
  tree: string;
  upstreamTree?: string;
  /** What the bootloader applies unasked. */
  overlay?: string;
}

const olderBoard = (name: string, model: string, filters: string[]): Board => ({
  name,
  filters,
  stages: ['bootcode.bin', 'start.elf', 'fixup.dat'],
  tree: `bcm2710-rpi-${model}.dtb`,
  upstreamTree: `bcm2837-rpi-${model}.dtb`,
});
const PI_4_STAGES = ['start4.elf', 'fixup4.dat'];

export const PI_3 = olderBoard('Pi 3 B', '3-b', ['pi3']);
export const PI_5 = { name: 'Pi 5, C1 chip', filters: ['pi5'], stages: [], tree: 'bcm2712-rpi-5-b.dtb' };
export const PI_5_D0 = { ...PI_5, name: 'Pi 5, D0 chip', overlay: 'bcm2712d0' };
export const BOARDS: Board[] = [
  PI_3,
  olderBoard('Pi 3 B+', '3-b-plus', ['pi3', 'pi3+']),
  olderBoard('Pi 3 A+', '3-a-plus', ['pi3', 'pi3+']),
  olderBoard('Zero 2 W', 'zero-2-w', ['pi0', 'pi0w', 'pi02']),
  olderBoard('Zero 2 W, by its earlier name', 'zero-2', ['pi0', 'pi0w', 'pi02']),
  { name: 'Pi 4 B', filters: ['pi4'], stages: PI_4_STAGES, tree: 'bcm2711-rpi-4-b.dtb' },
  { name: 'Pi 400', filters: ['pi4', 'pi400'], stages: PI_4_STAGES, tree: 'bcm2711-rpi-400.dtb' },
  PI_5,
  PI_5_D0,
];

function readConfig(text: string, board: Board) {
  const settings: Record<string, string> = {};
  const overlays = board.overlay ? [board.overlay] : [];
  let applies = true;
  for (const line of text.split(/\r?\n/).filter((line) => !line.startsWith('#'))) {
    if (line.length > 98) throw new Error(`the firmware cuts this line short: ${line}`);
    const section = /^\[(.*)\]/.exec(line)?.[1];
    const [, name, value] = /^(\w+)[= ](\S*)/.exec(line) ?? [];
    if (section) applies = section === 'all' || board.filters.includes(section);
    else if (applies && name === 'dtoverlay') overlays.push(value);
    else if (applies && name) settings[name] = value;
  }
  return { settings, overlays };
}

/** What the board hands to the kernel, with each file copied out of the card. It throws if one is missing. */
export function loadSystem(card: Card, board: Board, isTryboot = false) {
  const files = new Set(card.list());
  const need = (name: string) => {
    if (!files.has(name)) throw new Error(`the ${board.name} asks for ${name}, which is not on the card`);
    return name;
  };
  board.stages.forEach(need);
  const { settings, overlays } = readConfig(card.read(need(isTryboot ? 'tryboot.txt' : 'config.txt')), board);

  // A prefix with no kernel and tree behind it is ignored.
  const wanted = settings.os_prefix ?? '';
  const prefix = files.has(wanted + settings.kernel) && files.has(wanted + board.tree) ? wanted : '';
  const prefersUpstream = settings.upstream_kernel === '1' && files.has(prefix + board.upstreamTree);
  const tree = card.extract(need(prefix + (prefersUpstream ? board.upstreamTree : board.tree)));
  const overlayFolder = files.has(`${prefix}overlays/README`) ? `${prefix}overlays` : 'overlays';
  for (const name of overlays) {
    execFileSync('fdtoverlay', ['-i', tree, '-o', tree, card.extract(need(`${overlayFolder}/${name}.dtbo`))]);
  }
  return {
    settings,
    tree,
    kernel: card.extract(need(prefix + settings.kernel)),
    ramDisk: card.extract(need(prefix + settings.initramfs)),
    // Only the first line counts.
    commandLine: card.read(need(prefix + (settings.cmdline ?? 'cmdline.txt'))).split('\n')[0],
  };
}
