import { execFileSync, spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';

test('every shell script passes shellcheck', () => {
  const search = ['-rlE', '^(#!.*[/ ](ba)?sh$|# shellcheck shell=)', 'image', 'scripts', 'test'];
  const scripts = execFileSync('grep', search, { encoding: 'utf8' })
    .trim()
    .split('\n')
    .filter((path) => !path.endsWith('.ts'));
  expect(scripts).toContain('image/rootfs/usr/lib/edgebridge-image/early-init');

  const { status, stdout } = spawnSync('shellcheck', ['--external-sources', ...scripts], { encoding: 'utf8' });
  expect(stdout).toBe('');
  expect(status).toBe(0);
});
