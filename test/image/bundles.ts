// The bundle that `npm run image` wrote, and ones that are made from it to fail.

import { execFileSync } from 'node:child_process';
import { randomFillSync } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { version } from '../../package.json';

export const BUNDLE = `build/edgebridge-${version}-arm64.raucb`;

const run = (command: string, ...args: string[]) => execFileSync(command, args, { stdio: 'pipe' }).toString().trim();

function unpack(folder: string) {
  const content = join(folder, 'bundle');
  if (!existsSync(content)) run('unsquashfs', '-q', '-d', content, BUNDLE);
  return content;
}

export function unpackRoot(folder: string) {
  const root = join(folder, 'root');
  run('fsck.erofs', `--extract=${root}`, '--preserve', join(unpack(folder), 'root.img'));
  return root;
}

export function packRoot(root: string) {
  run('mkfs.erofs', '--quiet', '-zlz4', `${root}.img`, root);
  return `${root}.img`;
}

/** A signing key in a folder of its own, or else the one that the image was built with. */
export const signingKey = (...folder: string[]) => run('image/bundle/make-key.sh', ...folder);

interface Variant {
  /** The default is no file system at all. */
  root?: string;
  /** The size of that default. */
  rootBytes?: number;
  /** For a bundle that is never started. Its kernel and RAM disk keep their sizes, and take no time to send. */
  isHollow?: boolean;
  version?: string;
  keys?: string;
  /** Added to the kernel's command line. */
  kernelArguments?: string;
}

export function makeBundle(folder: string, name: string, variant: Variant = {}) {
  const boot = join(folder, name);
  mkdirSync(boot);
  run('tar', '-C', boot, '-xf', join(unpack(folder), 'boot.tar'));
  const commandLine = join(boot, 'trial-cmdline.txt');
  writeFileSync(commandLine, `${readFileSync(commandLine, 'utf8').trim()} ${variant.kernelArguments ?? ''}\n`);
  for (const file of variant.isHollow ? ['vmlinuz', 'initrd.img'] : []) {
    writeFileSync(join(boot, file), Buffer.alloc(statSync(join(boot, file)).size, file));
  }
  const noise = Buffer.alloc(variant.rootBytes ?? 1 << 20, 'no file system');
  writeFileSync(`${boot}.noise`, randomFillSync(noise, 0, noise.length / 16));
  const { root = `${boot}.noise`, keys = signingKey() } = variant;
  run(
    'image/bundle/build.sh',
    root,
    boot,
    variant.version ?? '99.0.0',
    new Date().toISOString(),
    keys,
    `${boot}.raucb`,
  );
  return `${boot}.raucb`;
}
