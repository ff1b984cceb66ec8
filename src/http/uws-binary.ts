import { createRequire } from 'node:module';
import type * as uws from '@trufflesuite/uws-js-unofficial';
import { MAX_HEAD_BYTES } from './engine.ts';

export type Uws = typeof uws;

const require = createRequire(import.meta.url);

/**
 * Upstream's build if the user has installed it, else the registry build's native binary, which the build copies into
 * dist. That package's entry point is left out: with no binary it swaps in a JavaScript imitation that cannot stream.
 */
export function loadUws(): Uws | undefined {
  // Upstream's build reads this as it loads. Its default of 4 KiB is less than a browser's cookies may be.
  process.env.UWS_HTTP_MAX_HEADERS_SIZE ??= String(MAX_HEAD_BYTES);
  const binary = `uws_${process.platform}_${process.arch}_${process.versions.modules}.node`;
  for (const name of ['uWebSockets.js', `#uws/${binary}`]) {
    try {
      return require(name);
    } catch {
      // Not installed, or not built for this Node and C library.
    }
  }
  return undefined;
}
