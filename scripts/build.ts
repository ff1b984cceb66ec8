import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

const programs = {
  edgebridge: 'src/cli/main.ts',
  'store-probe': 'src/store/probe-main.ts',
};

rmSync('dist', { recursive: true, force: true });
await build({
  entryPoints: programs,
  outdir: 'dist',
  bundle: true,
  splitting: true,
  packages: 'external',
  platform: 'node',
  format: 'esm',
  target: 'node20',
  logLevel: 'warning',
});
chmodSync('dist/edgebridge.js', 0o755);
if (existsSync('scripts/build-web.ts')) execFileSync('npx', ['tsx', 'scripts/build-web.ts'], { stdio: 'inherit' });
