import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { delimiter, join } from 'node:path';
import type { Loose } from '../../../test/support/gateway-process.ts';
import { waitFor } from '../../../test/support/wait.ts';
import { Bench, type Scenario } from '../harness/bench.ts';
import { Counter } from '../harness/mqtt-wire.ts';
import { startMosquitto } from '../harness/peers.ts';
import { cpuSeconds, LOAD_CORE, megabytes, ON_SERVER_CORE, SERVER_CORE } from '../harness/processes.ts';
import { Publisher, type Sample } from '../harness/publisher.ts';

const packages = ['mosquitto'];
const QOS = 1;
const WARM_UP_SECONDS = 1.5;
const EXPRESSION = '{ "celsius": $round((temperature - 32) * 5 / 9, 1), "humidity": humidity, "low": battery < 20 }';
const SAME_IN_JAVASCRIPT = `const { temperature, humidity, battery } = msg.payload;
  msg.payload = { celsius: Math.round((temperature - 32) * 50 / 9) / 10, humidity, low: battery < 20 };
  return msg;`;
const INFLUX_BATCH = 5000;

/** 100 sensors. Each reading differs from the one before, so all that is sent must come out. */
const samples: Sample[] = Array.from({ length: 700 }, (_, index) => ({
  topic: `in/room-${index % 100}`,
  payload: Buffer.from(
    JSON.stringify({
      temperature: 60.5 + Math.floor(index / 100),
      humidity: 41.2,
      battery: 87,
      linkquality: 120,
      voltage: 2985,
    }),
  ),
}));

/** A program under test, and the MQTT port that feeds it. */
interface Running {
  pid: number;
  port: number;
}

/** `sink` is the URL that takes line protocol. */
type Start = (bench: Bench, sink: string, brokerCore?: string) => Promise<Running>;

interface Contender {
  name: string;
  /** What must be on the PATH. */
  program?: string;
  start: Start;
}

const gateway =
  (config: (sink: string) => Loose): Start =>
  async (bench, sink) => {
    const { pid, mqttPort } = await bench.startGateway({ broker: {}, ...config(sink) });
    return { pid, port: mqttPort };
  };

/** A peer has the servers' core to itself, since its Mosquitto runs on the other. Ours is its own broker. */
function peer(
  name: string,
  program: string,
  setUp: (directory: string, port: number, sink: string) => string[],
): Contender {
  const start: Start = async (bench, sink, brokerCore = LOAD_CORE) => {
    const lines = ['max_inflight_messages 500', 'max_queued_messages 100000', 'set_tcp_nodelay true'];
    const { port } = await startMosquitto(bench, lines, ['taskset', '--cpu-list', brokerCore]);
    const [command = '', ...args] = [...ON_SERVER_CORE, program, ...setUp(bench.scratchDir(), port, sink)];
    const child = spawn(command, args, { stdio: ['ignore', 'ignore', 'inherit'] });
    const exited = once(child, 'exit');
    bench.defer(() => child.kill('SIGKILL') && exited);
    return { pid: child.pid as number, port };
  };
  return { name, program, start };
}

function written(directory: string, name: string, content: unknown): string {
  writeFileSync(join(directory, name), typeof content === 'string' ? content : JSON.stringify(content));
  return join(directory, name);
}

function nodeRed(name: string, nodesFor: (sink: string) => Loose[]): Contender {
  return peer(name, 'node-red', (directory, port, sink) => {
    const input = { type: 'mqtt in', topic: 'in/#', qos: String(QOS), datatype: 'json', broker: 'broker' };
    const chain = [input, ...nodesFor(sink)].map((node, index, all) => {
      return {
        ...node,
        id: `n${index}`,
        z: 'tab',
        x: 0,
        y: 0,
        wires: [index + 1 < all.length ? [`n${index + 1}`] : []],
      };
    });
    const broker = {
      id: 'broker',
      type: 'mqtt-broker',
      broker: '127.0.0.1',
      port,
      protocolVersion: 4,
      cleansession: true,
    };
    const settings = { uiHost: '127.0.0.1', httpAdminRoot: false, httpNodeRoot: false, telemetry: { enabled: false } };
    return [
      ...['--userDir', directory],
      ...['--settings', written(directory, 'settings.js', `module.exports = ${JSON.stringify(settings)};`)],
      written(directory, 'flows.json', [{ id: 'tab', type: 'tab' }, broker, ...chain]),
    ];
  });
}

const changedAndOut = [
  { type: 'rbe', func: 'rbe', property: 'payload', septopics: true, topi: 'topic' },
  { type: 'mqtt out', topic: 'out', qos: String(QOS), broker: 'broker' },
];

const nodeRedInflux = nodeRed('Node-RED', (url) => [
  {
    type: 'function',
    outputs: 1,
    func: `const fields = Object.entries(msg.payload).map((field) => field.join('='));
                  return { payload: msg.topic + ' ' + fields + ' ' + Date.now() + '000000\\n' };`,
  },
  {
    type: 'join',
    mode: 'custom',
    build: 'string',
    property: 'payload',
    joiner: '',
    count: INFLUX_BATCH,
    timeout: 1,
  },
  { type: 'http request', method: 'POST', url, persist: true },
]);

const besideItsBroker = (rival: Contender): Contender => ({
  ...rival,
  name: `${rival.name} and Mosquitto on one core`,
  start: (bench, sink) => rival.start(bench, sink, SERVER_CORE),
});

const bento = peer('Bento', 'bento', (directory, port) => {
  const mqtt = { urls: [`tcp://127.0.0.1:${port}`], qos: QOS };
  // biome-ignore-start lint/suspicious/noTemplateCurlyInString: Bento's own syntax
  const last = { resource: 'last', key: '${! @mqtt_topic }' };
  const processors = [
    {
      mapping: `root = { "celsius": ((this.temperature - 32) * 50 / 9).round() / 10, "humidity": this.humidity, "low": this.battery < 20 }`,
    },
    {
      branch: {
        processors: [{ cache: { ...last, operator: 'get' } }, { catch: [] }],
        result_map: 'meta last = content().string()',
      },
    },
    { mapping: 'root = if @last == content().string() { deleted() }' },
    { cache: { ...last, operator: 'set', value: '${! content() }' } },
  ];
  // biome-ignore-end lint/suspicious/noTemplateCurlyInString: Bento's own syntax
  const config = {
    http: { enabled: false },
    input: { mqtt: { ...mqtt, client_id: 'in', topics: ['in/#'] } },
    pipeline: { threads: 1, processors },
    output: { mqtt: { ...mqtt, client_id: 'out', topic: 'out' } },
    cache_resources: [{ label: 'last', memory: {} }],
  };
  return ['-c', written(directory, 'bento.yaml', config)];
});

const telegraf = peer('Telegraf', 'telegraf', (directory, port, sink) => {
  const config = `[agent]
    metric_batch_size = ${INFLUX_BATCH}
    metric_buffer_limit = 100000
    flush_interval = "1s"
    [[inputs.mqtt_consumer]]
    servers = ["tcp://127.0.0.1:${port}"]
    topics = ["in/#"]
    qos = ${QOS}
    max_undelivered_messages = 20000
    data_format = "json"
    [[outputs.http]]
    url = "${sink}"
    data_format = "influx"`;
  return ['--config', written(directory, 'telegraf.conf', config)];
});

/** Counts the lines that are posted to it, as a `Counter` does messages. */
async function startSink(bench: Bench): Promise<{ url: string; counter: Counter }> {
  const counter = { messages: 0, onRead: () => {} } as Counter;
  const server = createServer((request, response) => {
    request.on('data', (chunk: Buffer) => {
      for (let at = chunk.indexOf(10); at >= 0; at = chunk.indexOf(10, at + 1)) counter.messages++;
    });
    request.on('end', () => {
      response.writeHead(204).end();
      counter.onRead();
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  bench.defer(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/write`, counter };
}

const onPath = (program: string): boolean =>
  (process.env.PATH ?? '').split(delimiter).some((folder) => existsSync(join(folder, program)));

/** Reports how many messages a second come out at the far end. Undefined if the program is absent. */
async function measure(
  parent: Bench,
  { name, program, start }: Contender,
  end: 'mqtt' | 'influx',
): Promise<number | undefined> {
  if (program && !onPath(program))
    return void console.log(`  ${name}: not measured, since ${program} is not on the PATH`);
  const bench = new Bench(parent.seconds);
  try {
    const sink = await startSink(bench);
    const { pid, port } = await start(bench, sink.url);
    const echo = end === 'influx' ? sink.counter : await Counter.subscribe({ port }, ['out'], QOS);
    const probe = await Publisher.mqtt({ port }, samples);
    await waitFor(async () => (await probe.paced(1000, 0.1)) && echo.messages, `${name} to connect`);
    echo.messages = 0;
    const window = end === 'influx' ? 3 * INFLUX_BATCH : 1000;
    const publisher = await Publisher.mqtt({ port }, samples, { qos: QOS, window, echo });
    await publisher.flood(WARM_UP_SECONDS);
    const [before, cpuBefore, began] = [echo.messages, cpuSeconds(pid), performance.now()];
    await publisher.flood(bench.seconds);
    const seconds = (performance.now() - began) / 1000;
    const rate = (echo.messages - before) / seconds;
    const load = `${Math.round((100 * (cpuSeconds(pid) - cpuBefore)) / seconds)}% CPU, ${Math.round(megabytes(pid, 'RssAnon'))} MB`;
    parent.report(`${name} (${load})`, rate, 'msg/s');
    return rate;
  } finally {
    await bench.cleanUp();
  }
}

/** Measures the first contender, and then each rival against it. */
async function compare(
  bench: Bench,
  end: 'mqtt' | 'influx',
  ours: Contender,
  rivals: [Contender, atLeast?: number][],
): Promise<void> {
  const own = (await measure(bench, ours, end)) ?? 0;
  for (const [rival, atLeast] of rivals) {
    const rate = await measure(bench, rival, end);
    if (rate) bench.report(`${ours.name} / ${rival.name}`, own / rate, 'x', atLeast ? { atLeast } : undefined);
  }
}

const flow = (steps: Loose[]): Start => gateway(() => ({ flows: [{ from: 'in/#', steps, to: { topic: 'out' } }] }));

const plainRoute = gateway(() => ({
  receivers: [{ id: 'in', transport: 'broker', topics: [{ topic: 'in/#' }] }],
  senders: [{ id: 'out', transport: 'broker', options: { qos: QOS } }],
  bindings: [{ id: 'to-out', sender_id: 'out', address: 'out' }],
  routes: [{ id: 'route', receiver_id: 'in', bindings: ['to-out'] }],
}));

export const scenarios: Scenario[] = [
  {
    name: 'steps/none',
    about: 'MQTT to MQTT by a flow with no steps, and by a route of the lists',
    run: (bench) =>
      compare(bench, 'mqtt', { name: 'flow', start: flow([]) }, [[{ name: 'route', start: plainRoute }, 0.95]]),
  },
  {
    name: 'steps/map-changed',
    about: 'MQTT, map, changed, MQTT at QoS 1, beside Node-RED and Bento',
    packages,
    run: (bench) =>
      compare(bench, 'mqtt', { name: 'edgebridge', start: flow([{ map: EXPRESSION }, { changed: {} }]) }, [
        [
          nodeRed('Node-RED, same JSONata', () => [
            {
              type: 'change',
              rules: [
                {
                  t: 'set',
                  p: 'payload',
                  pt: 'msg',
                  to: EXPRESSION.replace(/\b(temperature|humidity(?!")|battery)/g, 'payload.$1'),
                  tot: 'jsonata',
                },
              ],
            },
            ...changedAndOut,
          ]),
          5,
        ],
        [
          nodeRed('Node-RED, function node', () => [
            { type: 'function', func: SAME_IN_JAVASCRIPT, outputs: 1 },
            ...changedAndOut,
          ]),
        ],
        [bento, 2],
      ]),
  },
  {
    name: 'steps/influx',
    about: 'MQTT at QoS 1 to batched line protocol, through the outbox; Node-RED and Telegraf batch in memory',
    packages,
    run: (bench) =>
      compare(
        bench,
        'influx',
        {
          name: 'edgebridge',
          start: gateway((webhook) => ({ flows: [{ from: 'in/#', to: { webhook, format: 'influx' } }] })),
        },
        [[nodeRedInflux, 2], [besideItsBroker(nodeRedInflux)], [telegraf, 2]],
      ),
  },
];
