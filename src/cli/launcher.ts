#!/usr/bin/env -S MALLOC_ARENA_MAX=1 node --max-semi-space-size=4 --v8-pool-size=0
// These can be set only before Node starts. docs/architecture.md says what each one saves.
import { createRequire } from 'node:module';

// The program is built as CommonJS, which an import would first scan for its exports.
const { main }: typeof import('./main.ts') = createRequire(import.meta.url)('./main.cjs');
await main();
