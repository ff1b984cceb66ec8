import { expect, test } from 'vitest';
import { dashboardAddress } from '../../src/web/console/addresses.ts';

const wide = { http: '0.0.0.0:8080', streams: '0.0.0.0:8081' };

test.each([
  [wide, 'http://shed.local:8080', 'http://shed.local:8081', false],
  [wide, 'http://localhost:8080', 'http://192.0.2.7:8081', false],
  [wide, 'http://127.0.0.1:9999', 'http://192.0.2.7:8081', false],
  [wide, 'http://[2001:db8::7]:8080', 'http://[2001:db8::7]:8081', false],
  [wide, 'https://proxy.example.org/shed', 'https://proxy.example.org/shed', false],
  [{ http: '0.0.0.0:8080' }, 'http://[::1]:8080', 'http://192.0.2.7:8080', false],
  [{ ...wide, streams: '127.0.0.1:8081' }, 'http://shed:8080', 'http://shed:8080', false],
  [{ http: '127.0.0.1:8080', streams: '192.0.2.9:81' }, 'http://localhost:8080', 'http://192.0.2.9:81', false],
  [{ http: '0.0.0.0:8080', admin: '0.0.0.0:9000' }, 'http://shed:9000', 'http://shed:8080', false],
  [{ http: '127.0.0.1:8080', streams: '127.0.0.1:8081' }, 'http://localhost:8080', 'http://127.0.0.1:8081', true],
])('with %j, a console at %s links to %s', (listeners, consoleUrl, url, localOnly) => {
  expect(dashboardAddress({ listeners, https: false }, consoleUrl, ['fe80::1', '192.0.2.7'])).toEqual({
    url,
    localOnly,
  });
});
