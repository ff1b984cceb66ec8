import { once } from 'node:events';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import {
  generate,
  type IConnackPacket,
  type IConnectPacket,
  type IPublishPacket,
  type Packet,
  parser,
} from 'mqtt-packet';

/** The broker's end of one connection. */
export class Peer {
  /** Everything that the client has sent, in order. */
  readonly packets: Packet[] = [];
  readonly socket: Socket;

  constructor(socket: Socket) {
    this.socket = socket;
  }

  get connect(): IConnectPacket {
    return this.packets[0] as IConnectPacket;
  }

  got<Command extends Packet['cmd']>(cmd: Command): Extract<Packet, { cmd: Command }>[] {
    return this.packets.filter((packet): packet is Extract<Packet, { cmd: Command }> => packet.cmd === cmd);
  }

  send(packet: Packet): void {
    this.socket.write(generate(packet, { protocolVersion: this.connect.protocolVersion }));
  }

  accept(connack: Partial<IConnackPacket> = {}): void {
    this.send({ cmd: 'connack', sessionPresent: false, reasonCode: 0, returnCode: 0, ...connack });
  }

  /** At QoS 1 if it has a packet id. */
  publish(topic: string, payload: string | Buffer, messageId?: number): void {
    this.send({ cmd: 'publish', topic, payload, qos: messageId ? 1 : 0, messageId, dup: false, retain: false });
  }

  acknowledge({ qos, messageId }: IPublishPacket, reasonCode = 0): void {
    if (qos > 0) this.send({ cmd: qos === 1 ? 'puback' : 'pubrec', messageId, reasonCode });
  }
}

type Script = { [Command in Packet['cmd']]?: (packet: Extract<Packet, { cmd: Command }>, peer: Peer) => void };

const AGREEABLE: Script = {
  connect: (_, peer) => peer.accept(),
  publish: (packet, peer) => peer.acknowledge(packet),
  pubrel: ({ messageId }, peer) => peer.send({ cmd: 'pubcomp', messageId, reasonCode: 0 }),
  subscribe: ({ messageId, subscriptions }, peer) =>
    peer.send({ cmd: 'suback', messageId, granted: subscriptions.map(({ qos }) => qos) }),
  unsubscribe: ({ messageId, unsubscriptions }, peer) =>
    peer.send({ cmd: 'unsuback', messageId, granted: unsubscriptions.map(() => 0) }),
  pingreq: (_, peer) => peer.send({ cmd: 'pingresp' }),
};

/** A loopback MQTT server that routes nothing. It agrees to everything, except where a test's script says otherwise. */
export class ScriptedBroker {
  script: Script;
  readonly peers: Peer[] = [];
  readonly #server: Server = createServer({ noDelay: true }, (socket) => this.#accept(socket));

  private constructor(script: Script) {
    this.script = script;
  }

  static async start(script: Script = {}): Promise<ScriptedBroker> {
    const broker = new ScriptedBroker(script);
    await once(broker.#server.listen(0, '127.0.0.1'), 'listening');
    return broker;
  }

  get port(): number {
    return (this.#server.address() as AddressInfo).port;
  }

  get url(): string {
    return `tcp://127.0.0.1:${this.port}`;
  }

  /** The latest connection. */
  get peer(): Peer {
    return this.peers.at(-1) as Peer;
  }

  /** The payload of every PUBLISH on every connection. */
  get payloads(): Buffer[] {
    return this.peers.flatMap((peer) => peer.got('publish').map(({ payload }) => payload as Buffer));
  }

  async close(): Promise<void> {
    for (const { socket } of this.peers) socket.destroy();
    await new Promise((resolve) => this.#server.close(resolve));
  }

  #accept(socket: Socket): void {
    const peer = new Peer(socket);
    const packets = parser();
    this.peers.push(peer);
    packets.on('packet', (packet) => {
      if (socket.destroyed) return;
      peer.packets.push(packet);
      const step = this.script[packet.cmd] ?? AGREEABLE[packet.cmd];
      step?.(packet as never, peer);
    });
    socket.on('data', (chunk) => packets.parse(chunk)).on('error', () => {});
  }
}
