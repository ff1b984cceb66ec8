import { expect, test } from 'vitest';
import { streamsText } from '../../operate/support.ts';
import { startGateway } from '../../support/gateway.ts';

test("a config that would take a small box's memory to read is refused, and the next one is taken", async () => {
  const gateway = await startGateway(streamsText(['a']));
  await expect(gateway.reload(`x-a: [${'[],'.repeat(600_000)}]`)).rejects.toThrow('more than 224 MB');
  await gateway.reload(streamsText(['a', 'b']));
});
