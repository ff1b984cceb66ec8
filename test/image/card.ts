import { execFileSync } from 'node:child_process';
import { mkdirSync, truncateSync } from 'node:fs';
import { join } from 'node:path';

/** QEMU wants the size of an SD card to be a power of two. */
export const CARD_BYTES = 4 * 1024 ** 3;
const BOOT_OFFSET = '4M';

/** A freshly flashed card, and its boot partition as a laptop would see it. */
export class Card {
  readonly folder: string;
  readonly path: string;
  /** As a worn card makes itself. */
  isWriteProtected = false;

  constructor(image: string, folder: string) {
    this.folder = folder;
    this.path = join(folder, 'card.img');
    mkdirSync(folder);
    execFileSync('sh', ['-c', 'xz --decompress --stdout "$0" >"$1"', image, this.path]);
    truncateSync(this.path, CARD_BYTES);
  }

  #mtools(command: string, args: string[], input?: string) {
    const options = { input, maxBuffer: 1024 ** 3, stdio: 'pipe' } as const;
    return execFileSync(command, ['-i', `${this.path}@@${BOOT_OFFSET}`, ...args], options).toString();
  }

  list() {
    return this.#mtools('mdir', ['-b', '::']).replaceAll('::/', '').trim().split('\n');
  }

  read(name: string) {
    return this.#mtools('mtype', [`::${name}`]);
  }

  write(name: string, text: string) {
    this.#mtools('mcopy', ['-o', '-', `::${name}`], text);
  }

  /** Copies a boot file out and returns its path. QEMU has no Raspberry Pi firmware to load it from the card. */
  extract(name: string) {
    const path = join(this.folder, name);
    this.#mtools('mcopy', ['-n', `::${name}`, path]);
    return path;
  }

  /** Types values into the set-up file. */
  fillIn(settings: Record<string, string>) {
    let text = this.read('edgebridge-setup.txt');
    for (const [name, value] of Object.entries(settings)) {
      text = text.replace(new RegExp(`^${name} =.*`, 'm'), () => `${name} = ${value}`);
    }
    this.write('edgebridge-setup.txt', text);
  }

  wipeDataPartition() {
    const { partitiontable: table } = JSON.parse(execFileSync('/usr/sbin/sfdisk', ['--json', this.path]).toString());
    truncateSync(this.path, table.partitions.at(-1).start * 512);
    truncateSync(this.path, CARD_BYTES);
  }

  /** Searches every byte of the boot partition, free space included. */
  bootPartitionContains(text: string) {
    const search = `dd if="$0" bs=${BOOT_OFFSET} skip=1 count=64 status=none | tr '\\0' '\\n' | grep -acF -e "$1" || true`;
    return Number(execFileSync('sh', ['-c', search, this.path, text], { env: { ...process.env, LC_ALL: 'C' } })) > 0;
  }
}
