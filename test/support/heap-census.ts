import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { GatewayProcess } from './gateway-process.ts';
import { scratchDir } from './scratch.ts';
import { waitFor } from './wait.ts';

/** Counts the live objects of each class in a gateway that was started with these `nodeArgs`. */
export function heapCensus() {
  const directory = scratchDir();
  return {
    nodeArgs: ['--heapsnapshot-signal=SIGURG', `--diagnostic-dir=${directory}`],
    async count(gateway: GatewayProcess) {
      gateway.child.kill('SIGURG');
      const file = join(directory, await waitFor(() => readdirSync(directory)[0], 'a heap snapshot'));
      // It answers nothing until the file is whole, and may then close a connection as having been idle.
      await waitFor(() => gateway.adminJson('/status'), 'the snapshot to end', 100_000);
      const { snapshot, nodes, strings } = JSON.parse(readFileSync(file, 'utf8'));
      rmSync(file);
      const { node_fields, node_types } = snapshot.meta;
      const objectType = node_types[0].indexOf('object');
      const counts = new Map<string, number>();
      for (let at = 0; at < nodes.length; at += node_fields.length) {
        const name = strings[nodes[at + 1]];
        if (nodes[at] === objectType) counts.set(name, (counts.get(name) ?? 0) + 1);
      }
      return counts;
    },
  };
}
