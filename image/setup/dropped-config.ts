import { BOOT, type Box, CONFIG } from './box.ts';
import type { Mistake } from './setup-file.ts';

/** Notepad and TextEdit add .txt to a name unless they are told not to. */
const DROPPED = /^bridge\.ya?ml(\.txt)?$/i;

/** Moves a valid bridge.yaml from the boot partition into place, so that it is applied once. A bad one stays. */
export function takeDroppedConfig(box: Box, mayRemove: boolean): Mistake[] {
  const [name, ...others] = box.list(BOOT).filter((entry) => DROPPED.test(entry));
  if (!name) return [];
  if (others.length > 0)
    return [{ file: name, message: `was not used, because ${others[0]} is there too. Remove one` }];

  const path = `${BOOT}/${name}`;
  const { ok, errors } = box.run('edgebridge', ['check', box.path(path)]);
  if (!ok) return [{ file: name, message: `was not used:\n${errors.replaceAll(box.path(`${BOOT}/`), '')}` }];

  box.save(CONFIG, box.read(path) ?? '', 0o640);
  if (mayRemove) box.overwriteOnBoot(name, undefined);
  return [];
}
