import { expect, test } from 'vitest';
import { hideSecrets, maskSecrets } from '../../src/system/log.ts';

test('a secret that holds another is masked whole, also as JSON spells it', () => {
  const secrets = ['hunter2', 'hunter2-and-"more"'];
  hideSecrets(secrets);
  expect(maskSecrets(secrets.join(' '))).toBe('*** ***');
  expect(maskSecrets(JSON.stringify(secrets))).toBe('["***","***"]');
});
