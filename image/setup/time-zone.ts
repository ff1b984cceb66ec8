import { symlinkSync } from 'node:fs';
import { type Box, RUN } from './box.ts';

const ZONES = '/usr/share/zoneinfo';

/** Points /etc/localtime, which is a link into RAM, at a zone. The name may be an old one, or in any letter case. */
export function setTimeZone(box: Box, name: string): void {
  // Its lines "Z NAME …" define zones, and "L ZONE NAME" give them further names.
  const entries = box.readText(`${ZONES}/tzdata.zi`).matchAll(/^(?:Z (\S+)|L (\S+) (\S+))/gm);
  const [, zone, target, alias] =
    [...entries].find(([, zone, , alias]) => (zone ?? alias)?.toLowerCase() === name.toLowerCase()) ?? [];
  const file = [zone, alias, target].find((known) => known && box.exists(`${ZONES}/${known}`));
  if (!file) throw new Error(`it does not know ${name}`);
  symlinkSync(`${ZONES}/${file}`, box.path(`${RUN}/localtime`));
}
