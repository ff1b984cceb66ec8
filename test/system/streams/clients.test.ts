import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { hubConfig } from '../../stream/hub.ts';
import { launchBrowser } from '../../support/browser.ts';
import { type GatewayProcess, type Loose, startGateway } from '../../support/gateway.ts';
import { cleanUp, scratchDir } from '../../support/scratch.ts';
import { freePort, spawnServer } from '../../support/server-process.ts';
import { waitFor } from '../../support/wait.ts';

/** Where install.sh puts them. */
const CLIENTS = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'edgebridge/stream-clients');
const KEY = 'the-key-of-the-post-path';
const ROOMS = 40;

const post = (gateway: GatewayProcess, subject: string, value: unknown) =>
  fetch(`${gateway.url}/hub?subject=${subject}&token=${KEY}`, { method: 'POST', body: JSON.stringify(value) });

/** A site on an origin of its own, and a gateway that allows it. Its pages report by fetching `/seen?TEXT`. */
async function startSite(sender = {}) {
  const site = { page: '', seen: new Set<string>() };
  const server = createServer(({ url = '' }, response) => {
    if (url.startsWith('/seen?')) site.seen.add(decodeURIComponent(url.slice('/seen?'.length)));
    response.setHeader('Content-Type', 'text/html').end(site.page);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  cleanUp(() => server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const http = { stream_listen: '127.0.0.1:0', cors_origins: [origin] };
  const config = (more = {}) => hubConfig({ http, receiver: { api_key: KEY }, sender: { ...sender, ...more } });
  const gateway = await startGateway(config());
  for (let room = 0; room < ROOMS; room++) await post(gateway, `rooms/${room}`, room);
  return { site, origin, config, gateway, streams: `http://127.0.0.1:${gateway.port('streams')}` };
}

/** `/default/` has nginx's own settings and the main port. `/tuned/` has HTTP/1.1 and passes upgrades on. */
async function startNginx(gateway: GatewayProcess) {
  const [port, directory] = [await freePort(), scratchDir()];
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`);
  const config = `
    daemon off; master_process off; pid nginx.pid; error_log stderr debug; events {}
    http { access_log off; error_log stderr error; gzip on; ${temporary.join(' ')}
      server {
        listen 127.0.0.1:${port};
        location /default/ { proxy_pass ${gateway.url}/; }
        location /tuned/ {
          proxy_pass http://127.0.0.1:${gateway.port('streams')}/;
          proxy_http_version 1.1;
          proxy_set_header Host $http_host;
          proxy_set_header Upgrade $http_upgrade;
          proxy_set_header Connection $http_connection;
        }
      }
    }`;
  writeFileSync(join(directory, 'nginx.conf'), config);
  const nginx = await spawnServer(['/usr/sbin/nginx', '-e', 'stderr', '-p', directory, '-c', 'nginx.conf'], /nginx\//);
  cleanUp(() => nginx.kill());
  return `http://127.0.0.1:${port}`;
}

async function openInChromium(url: string) {
  const browser = await launchBrowser();
  cleanUp(() => browser.close());
  const page = await browser.newPage();
  await page.goto(url);
  return page;
}

/** It can look up no name, so it reaches nothing outside. */
function openInFirefox(url: string) {
  const profile = scratchDir();
  const preferences = {
    'network.dns.disabled': true,
    'network.proxy.type': 0,
    'network.trr.mode': 5,
    'network.captive-portal-service.enabled': false,
    'network.connectivity-service.enabled': false,
  };
  const lines = Object.entries(preferences).map(([name, value]) => `user_pref("${name}", ${value});`);
  writeFileSync(join(profile, 'user.js'), lines.join('\n'));
  const options = { stdio: 'ignore', env: { PATH: process.env.PATH, HOME: profile } } as const;
  const firefox = spawn('firefox-esr', ['--headless', '--no-remote', '--profile', profile, url], options);
  const exited = once(firefox, 'exit');
  cleanUp(() => firefox.kill() && exited);
}

test.each([
  ['Chromium', openInChromium],
  ['Firefox', openInFirefox],
])('%s reads gzip and WebSockets, resumes and publishes, directly and behind nginx', async (_, open) => {
  const { site, origin, config, gateway, streams } = await startSite();
  const nginx = await startNginx(gateway);
  const sources = [gateway.url, streams, `${nginx}/default`, `${nginx}/tuned`].map((base) => `${base}/hub`);
  const sockets = [gateway.url, streams, `${nginx}/tuned`].map((base) => `${base.replace('http', 'ws')}/copy`);
  site.page = `<script type="module">
    import { connect } from '${streams}/client.js';
    const reporter = (url) => {
      let count = 0;
      return ({ subject, payload }) => {
        if (++count === ${ROOMS}) fetch('/seen?' + url + ' snapshot');
        if (count > ${ROOMS}) fetch('/seen?' + [url, count - ${ROOMS}, String(payload).slice(0, 7)].join(' '));
      };
    };
    const query = '?snapshot=1&topic=rooms/%23';
    for (const url of ${JSON.stringify(sources)}) {
      const [source, report] = [new EventSource(url + query), reporter(url)];
      for (const name of ['snapshot', 'message']) source.addEventListener(name, ({ data }) => report(JSON.parse(data)));
    }
    for (const url of ${JSON.stringify(sockets)}) {
      const report = reporter(url);
      new WebSocket(url + query).onmessage = ({ data }) => report(JSON.parse(data).data);
    }
    const gateway = connect({ token: '${KEY}' });
    gateway.subscribe({ stream: 'copy', topic: 'go' }, () => gateway.publish('/hub', 'ON', { subject: 'rooms/plug' }));
    gateway.onState((state) => fetch('/seen?' + state));
  </script>`;
  const allSee = (text: string) =>
    expect
      .poll(() => [...sources, ...sockets].filter((url) => !site.seen.has(`${url} ${text}`)), { timeout: 45_000 })
      .toEqual([]);
  await open(origin);
  await allSee('snapshot');
  for (const url of sources) {
    const { headers, body } = await fetch(url);
    expect(headers.get('content-encoding')).toBe('gzip');
    await body?.cancel();
  }

  // A key for a moment ends the EventSources, before any has had a message with an id.
  await gateway.reload(config({ api_key: 'a-key-for-a-moment' }));
  await gateway.reload(config());
  await post(gateway, 'rooms/log', 'x'.repeat(700_000));
  await allSee('1 xxxxxxx');
  await waitFor(() => site.seen.has('live'));
  await post(gateway, 'go', true);
  await allSee('2 ON');
});

test("htmx's SSE extension reads from an origin in cors_origins", async () => {
  const { site, origin, gateway, streams } = await startSite();
  const scripts = ['htmx.org/dist/htmx.min.js', 'htmx-ext-sse/sse.js'].map(
    (file) => `<script>${readFileSync(join(CLIENTS, 'node_modules', file), 'utf8')}</script>`,
  );
  const panel = (base: string) =>
    `<p hx-ext="sse" sse-connect="${base}/hub?snapshot=1&topic=rooms/7" sse-swap="snapshot,message"></p>`;
  site.page = scripts.join('') + panel(gateway.url) + panel(streams);
  const page = await openInChromium(origin);
  const bothShow = (text: string) => waitFor(async () => (await page.getByText(text).count()) === 2);
  await bothShow('"payload":7');
  await post(gateway, 'rooms/7', 21.5);
  await bothShow('"payload":21.5');
});

test("Python's httpx-sse gives no empty event, and websockets gives the same ones", async () => {
  const { gateway, streams } = await startSite({ heartbeat_interval: '100ms' });
  for (const base of [gateway.url, streams]) {
    const args = [join(import.meta.dirname, 'read.py'), `${base}/hub?snapshot=1`, String(ROOMS + 2)];
    const { stdout } = await promisify(execFile)(join(CLIENTS, 'bin/python'), args, { env: {} });
    for (const events of JSON.parse(stdout)) {
      const story = events.map(({ event, data }: Loose) => data.payload ?? event);
      expect(story).toEqual([...Array(ROOMS).keys(), 'heartbeat', 'heartbeat']);
    }
  }
});
