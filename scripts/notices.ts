import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

interface Manifest {
  name: string;
  version: string;
  license?: string;
  author?: string | { name: string };
}

const PACKAGE_FOLDER = /^.*node_modules\/(?:@[^/]+\/)?[^/]+/;
const LEGAL_FILE = /^(?:licen[cs]e|copying|notice)/i;

function notice(folder: string): string {
  const { name, version, license, author }: Manifest = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const texts = readdirSync(folder)
    .filter((file) => LEGAL_FILE.test(file))
    .map((file) => readFileSync(join(folder, file), 'utf8').trim());
  if (texts.length === 0) {
    if (!license) throw new Error(`${name} names no licence, so it cannot be shipped`);
    const by = typeof author === 'object' ? author.name : author;
    texts.push(
      `Its package names the licence ${license}${by ? ` and the author ${by}` : ''}, and holds no licence file.`,
    );
  }
  // The image's package list is read from these headings.
  return [`==== ${name} ${version}`, ...texts].join('\n\n');
}

/** The licences of the packages that these files belong to. */
export function thirdPartyNotices(files: string[]): string {
  const folders = new Set(files.flatMap((file) => PACKAGE_FOLDER.exec(file) ?? []));
  const notices = [...new Set([...folders].map(notice))].sort();
  const intro = 'These libraries are built into edgebridge. Those in node_modules have their licences beside them.';
  return `${[intro, ...notices].join('\n\n\n')}\n`;
}
