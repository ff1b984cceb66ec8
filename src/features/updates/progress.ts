// How an update reads, for the console, the command line and the image's report alike.
import type { Release, Update } from './shapes.ts';

export function isUnderWay(update: Update | undefined): boolean {
  return update !== undefined && ['checking', 'installing', 'restarting', 'on_trial'].includes(update.stage);
}

export function describeRelease({ version, built }: Release): string {
  return `${version} (built ${built.slice(0, 16).replace('T', ' ')} UTC)`;
}

export function describeUpdate({ stage, release, percent = 0, cause }: Update): string {
  const name = release ? describeRelease(release) : 'the bundle';
  switch (stage) {
    case 'checking':
      return 'Checking the bundle';
    case 'installing':
      return `Installing ${name}: ${percent}%`;
    case 'restarting':
      return `Restarting into ${name}`;
    case 'on_trial':
      return `Trying ${name}. It is confirmed once the gateway has worked for a minute`;
    case 'confirmed':
      return `Updated to ${name}`;
    case 'refused':
      return `Refused ${name}: ${cause}`;
    case 'failed':
      return `Could not install ${name}: ${cause}`;
    case 'rolled_back':
      return `Rolled back ${name}: ${cause}`;
  }
}
