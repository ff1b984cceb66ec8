import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { type Loose, startGateway } from './gateway.ts';
import { connectMqtt } from './mqtt.ts';
import { cleanUp } from './scratch.ts';
import {
  deadLetters,
  distinct,
  fromBroker,
  numbers,
  part,
  pipeline,
  proxyTo,
  publishAll,
  scriptedBroker,
  toMqtt,
  waitForPart,
  waitUntilDrained,
} from './uplink.ts';
import { waitFor } from './wait.ts';

interface Rig {
  /** Sections of bridge.yaml. Reconnection should be quick, and a silent server given up on within a second or two. */
  config: Loose;
  close?(): unknown;
}

export interface SenderRig extends Rig {
  /** Of the binding to the sender `out`. */
  address: string;
  /** Every payload that the server has had, read from it directly. */
  received(): Promise<Buffer[]> | Buffer[];
}

export interface ReceiverRig extends Rig {
  /** To the server directly, for the receiver `in`. The server must keep them while the gateway is away. */
  publish(payloads: Buffer[]): Promise<unknown>;
}

export interface Contract<R extends Rig> {
  serverPort(): number;
  /** `port` leads to the server through a link that the test breaks. `name` is unique, for queues and topics. */
  open(port: number, name: string): Promise<R> | R;
  /** False if the service itself keeps no order. */
  ordered?: boolean;
  largestPayload?: number;
  env?: NodeJS.ProcessEnv;
}

function payloadsOfEveryKind({ largestPayload = 200_000 }: Contract<Rig>) {
  return [
    Buffer.from('{"n":9007199254740993, "t":21.50}'),
    Buffer.from('\ufeffGrüße\r\n温度 🌡'),
    Buffer.from([0, 0xff, 0xfe, 10]),
    Buffer.from('a\0b'),
    Buffer.alloc(0),
    Buffer.alloc(largestPayload, 'large '),
    Buffer.from('last'),
  ];
}

async function openRig<R extends Rig>(contract: Contract<R>) {
  const link = await proxyTo(contract.serverPort());
  const rig = await contract.open(link.port, `t${randomBytes(5).toString('hex')}`);
  cleanUp(() => rig.close?.());
  return { link, rig };
}

/** Waits for every payload, allowing repeats, and checks their order if the service keeps one. */
async function expectAll(contract: Contract<Rig>, received: SenderRig['received'], payloads: (string | Buffer)[]) {
  const hex = (list: (string | Buffer)[]) => distinct(list.map((payload) => Buffer.from(payload).toString('hex')));
  const arrange = (list: string[]) => (contract.ordered === false ? list.toSorted() : list);
  await waitFor(async () => hex(await received()).length >= payloads.length, `${payloads.length} payloads`);
  expect(arrange(hex(await received()))).toEqual(arrange(hex(payloads)));
}

/** What every sender promises, shown by the built gateway against a server. */
export function senderContract(contract: Contract<SenderRig>) {
  async function setUp(route: Loose = {}, { reachable = true } = {}) {
    const { link, rig } = await openRig(contract);
    if (!reachable) link.cut();
    const config = pipeline([fromBroker(), rig.config], { address: rig.address, ...route });
    const gateway = await startGateway(config, { env: contract.env });
    const device = await connectMqtt(gateway.mqttPort);
    const expectDelivered = async (payloads: (string | Buffer)[]) => {
      await expectAll(contract, () => rig.received(), payloads);
      await waitUntilDrained(gateway);
      expect(await deadLetters(gateway)).toEqual([]);
    };
    return { link, rig, gateway, device, expectDelivered };
  }

  test('sends payloads of every kind unchanged, once each, and stops cleanly', async () => {
    const { rig, gateway, device, expectDelivered } = await setUp();
    const payloads = payloadsOfEveryKind(contract);
    await publishAll(device, payloads);
    await expectDelivered(payloads);
    expect(await gateway.stop()).toBe(0);
    expect((await rig.received()).length).toBe(payloads.length);
  });

  test('starts with the server unreachable, and its outbox survives kill -9', async () => {
    const { link, gateway, device, expectDelivered } = await setUp({}, { reachable: false });
    await publishAll(device, numbers(60));
    await waitForPart(gateway, 'out', ({ state, cause }) => state === 'down' && cause);
    await gateway.kill();
    await gateway.restart();
    expect((await part(gateway, 'out')).backlog).toBe(60);
    link.restore();
    await expectDelivered(numbers(60));
  });

  test('loses nothing when the link falls silent and is then cut, and reconnects unaided', async () => {
    const { link, gateway, device, expectDelivered } = await setUp();
    await publishAll(device, numbers(20));
    await expectDelivered(numbers(20));
    const { connections } = link;
    link.freeze();
    await publishAll(device, numbers(40, 21));
    await waitFor(() => link.connections > connections, 'the sender to give up on the silent connection');
    expect((await part(gateway, 'out')).backlog).toBe(40);
    link.cut();
    link.restore();
    await expectDelivered(numbers(60));
  });

  test('under direct_hold, the publisher is acknowledged only once the server has the message', async () => {
    const { link, gateway, device, expectDelivered } = await setUp(
      { delivery_mode: 'direct_hold' },
      { reachable: false },
    );
    let acknowledged = false;
    const publishing = publishAll(device, ['held']).then(() => {
      acknowledged = true;
    });
    await waitForPart(gateway, 'out', ({ counters }) => counters.sender_retries_total > 0);
    expect(acknowledged).toBe(false);
    link.restore();
    await publishing;
    await expectDelivered(['held']);
  });
}

/** What every receiver promises. Its route holds each message until a sink, which the test controls, has taken it. */
export function receiverContract(contract: Contract<ReceiverRig>) {
  async function setUp({ reachable = true } = {}) {
    const { link, rig } = await openRig(contract);
    const sink = await scriptedBroker();
    if (!reachable) link.cut();
    const config = pipeline([rig.config, toMqtt(sink.port)], { address: 'sink', delivery_mode: 'direct_hold' });
    const gateway = await startGateway(config, { env: contract.env });
    if (reachable) await gateway.waitUntilSubscribed();
    return {
      link,
      sink,
      gateway,
      publish: (payloads: (string | Buffer)[]) => rig.publish(payloads.map((payload) => Buffer.from(payload))),
      expectDelivered: (payloads: (string | Buffer)[]) => expectAll(contract, () => sink.payloads, payloads),
    };
  }

  test('takes payloads of every kind unchanged, and a clean stop leaves none to be sent again', async () => {
    const { sink, gateway, publish, expectDelivered } = await setUp();
    const payloads = payloadsOfEveryKind(contract);
    await publish(payloads);
    await expectDelivered(payloads);
    expect(await gateway.stop()).toBe(0);
    await publish(['while away']);
    await gateway.restart();
    await expectDelivered([...payloads, 'while away']);
    expect(sink.payloads.length).toBe(payloads.length + 1);
  });

  test('starts with the server unreachable, and recovers unaided from a cut and from a silent link', async () => {
    const { link, gateway, publish, expectDelivered } = await setUp({ reachable: false });
    await waitForPart(gateway, 'in', ({ state, cause }) => state === 'down' && cause);
    expect((await gateway.admin('/api/v1/monitor/ready')).status).toBe(200);
    expect((await gateway.admin('/api/v1/monitor/ready?level=subscribed')).status).toBe(503);
    link.restore();
    await gateway.waitUntilSubscribed();
    await publish(numbers(5));
    await expectDelivered(numbers(5));

    const { connections } = link;
    link.freeze();
    await publish(numbers(5, 6));
    await waitFor(() => link.connections > connections, 'the receiver to give up on the silent connection');
    link.cut();
    link.restore();
    await expectDelivered(numbers(10));
  });

  test('acknowledges only after delivery, so kill -9 loses nothing', async () => {
    const { sink, gateway, publish, expectDelivered } = await setUp();
    sink.script.publish = () => {};
    await publish(numbers(8));
    await waitFor(() => sink.payloads.length > 0);
    await gateway.kill();
    sink.peers.length = 0;
    sink.script = {};
    await gateway.restart();
    await expectDelivered(numbers(8));
  });
}
