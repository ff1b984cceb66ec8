import { defineConfig } from 'vitest/config';

const MINUTE = 60_000;

function project(name: string, include: string, timeout: number, exclude: string[] = []) {
  return { test: { name, include: [include], exclude, testTimeout: timeout, hookTimeout: timeout } };
}

export default defineConfig({
  test: {
    globalSetup: 'test/support/build.ts',
    maxWorkers: 3,
    projects: [
      project('default', 'test/**/*.test.ts', MINUTE, ['test/{system,recipes,pulsar,image}/**']),
      project('system', 'test/system/**/*.test.ts', 3 * MINUTE),
      project('recipes', 'test/recipes/**/*.test.ts', 5 * MINUTE),
      project('pulsar', 'test/pulsar/**/*.test.ts', 15 * MINUTE),
      project('image', 'test/image/**/*.test.ts', 60 * MINUTE),
    ],
  },
});
