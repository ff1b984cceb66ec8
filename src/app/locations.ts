import { existsSync, readlinkSync } from 'node:fs';
import { rm, symlink } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';

export interface Location {
  /** Absolute. */
  readonly configFile: string;
  /** Set when a flag, the environment or the installation fixes it, whatever the file says. */
  readonly fixedStateDir: string | undefined;
}

export interface LocationOptions {
  config?: string | undefined;
  stateDir?: string | undefined;
}

const INSTALLED = { configFile: '/etc/edgebridge/bridge.yaml', fixedStateDir: '/var/lib/edgebridge' };

export function locate({ config = 'bridge.yaml', stateDir }: LocationOptions): Location {
  // systemd joins several StateDirectory= entries with colons.
  const fixed = stateDir ?? (process.env.STATE_DIRECTORY?.split(':')[0] || undefined);
  return { configFile: resolve(config), fixedStateDir: fixed && resolve(fixed) };
}

/** Where a command looks for its gateway: as `run` would with the same flags, then at the installed service. */
export function candidateLocations(options: LocationOptions): Location[] {
  const own = locate(options);
  if (own.fixedStateDir === INSTALLED.fixedStateDir && options.config === undefined) return [INSTALLED];
  if (own.fixedStateDir) return [own];
  if (own.configFile === INSTALLED.configFile) return [INSTALLED, own];
  return options.config === undefined && existsSync(dirname(INSTALLED.configFile)) ? [own, INSTALLED] : [own];
}

/** For commands that only read a config, and were given none. */
export function usualConfigFile(): string {
  return existsSync('bridge.yaml') || !existsSync(dirname(INSTALLED.configFile)) ? 'bridge.yaml' : INSTALLED.configFile;
}

const pointerPath = (configFile: string): string => join(dirname(configFile), `.${basename(configFile)}.state`);

/** The state folder that this location used last, found without reading a config file that may be broken. */
export function lastStateDir({ configFile, fixedStateDir }: Location): string {
  if (fixedStateDir) return fixedStateDir;
  try {
    return readlinkSync(pointerPath(configFile));
  } catch {
    return join(dirname(configFile), 'state');
  }
}

/** Leaves a link beside the config file when only that file says where the state, and so the last good config, is. */
export async function rememberStateDir(location: Location, stateDir: string): Promise<void> {
  if (lastStateDir(location) === stateDir) return;
  const pointer = pointerPath(location.configFile);
  await rm(pointer, { force: true });
  await symlink(stateDir, pointer);
}

/** For commands that work on the files of a gateway that is not running. */
export function locateStopped(options: LocationOptions): Location {
  const candidates = candidateLocations(options);
  return candidates.find((location) => existsSync(lastStateDir(location))) ?? candidates.at(-1) ?? locate(options);
}
