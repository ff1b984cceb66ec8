import { execFileSync } from 'node:child_process';
import { closeSync, mkdirSync, openSync, readSync, truncateSync, writeSync } from 'node:fs';
import { basename, join } from 'node:path';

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
    return this.#mtools('mdir', ['-b', '-/', '::']).replaceAll('::/', '').trim().split('\n');
  }

  read(name: string) {
    return this.#mtools('mtype', [`::${name}`]);
  }

  write(name: string, text: string) {
    this.#mtools('mcopy', ['-o', '-', `::${name}`], text);
  }

  /** Copies a boot file out and returns its path. QEMU has no Raspberry Pi firmware to load it from the card. */
  extract(name: string) {
    const path = join(this.folder, basename(name));
    this.#mtools('mcopy', ['-n', `::${name}`, path]);
    return path;
  }

  /** FAT's own mark, which Linux sets while the drive is mounted for writing. */
  get isBootDriveBeingWritten() {
    return (this.#byteAt(4 * 1024 ** 2 + 65) & 1) === 1;
  }

  /** Clears one byte of a partition that is not in use, and returns a test of whether it has been written since. */
  watchPartition(number: number, offset: number) {
    const at = this.#partitions[number - 1].start * 512 + offset;
    this.#open((file) => writeSync(file, Buffer.alloc(1), 0, 1, at));
    return () => this.#byteAt(at) !== 0;
  }

  #byteAt(at: number) {
    const bytes = Buffer.alloc(1);
    this.#open((file) => readSync(file, bytes, 0, 1, at));
    return bytes[0];
  }

  #open(use: (file: number) => void) {
    const file = openSync(this.path, 'r+');
    use(file);
    closeSync(file);
  }

  /** Types values into the set-up file. */
  fillIn(settings: Record<string, string>) {
    let text = this.read('edgebridge-setup.txt');
    for (const [name, value] of Object.entries(settings)) {
      text = text.replace(new RegExp(`^${name} =.*`, 'm'), () => `${name} = ${value}`);
    }
    this.write('edgebridge-setup.txt', text);
  }

  /** Writes over the start of a partition, and returns a way to put it back. */
  damagePartition(number: number) {
    const at = this.#partitions[number - 1].start * 512;
    const original = Buffer.alloc(4096);
    this.#open((file) => readSync(file, original, 0, original.length, at));
    const write = (bytes: Buffer) => this.#open((file) => writeSync(file, bytes, 0, bytes.length, at));
    write(Buffer.alloc(original.length));
    return () => write(original);
  }

  get #partitions(): { start: number }[] {
    return JSON.parse(execFileSync('/usr/sbin/sfdisk', ['--json', this.path]).toString()).partitiontable.partitions;
  }

  wipeDataPartition() {
    truncateSync(this.path, this.#partitions.at(-1).start * 512);
    truncateSync(this.path, CARD_BYTES);
  }

  /** Searches every byte of the boot partition, free space included. */
  bootPartitionContains(text: string) {
    const search = `dd if="$0" bs=${BOOT_OFFSET} skip=1 count=64 status=none | tr '\\0' '\\n' | grep -acF -e "$1" || true`;
    return Number(execFileSync('sh', ['-c', search, this.path, text], { env: { ...process.env, LC_ALL: 'C' } })) > 0;
  }
}
