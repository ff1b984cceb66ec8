import type { Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { type Address, isLoopback } from '../core/address.ts';
import { Refusal } from '../core/refusal.ts';
import { Roster } from '../core/roster.ts';
import type { BrokerConfig } from './config.ts';
import type { AccessRules } from './logins/access.ts';
import type { Login } from './logins/login.ts';
import { PasswordChecker } from './logins/password-checker.ts';
import type { User, Users } from './logins/users.ts';
import type { RefusalLog } from './refusal-log.ts';
import type { DeviceView } from './shapes.ts';

export const REVOKED = new Refusal('login_revoked', 'the user was changed or removed');

export interface AcceptedSocket {
  readonly protocol: string;
  /** The address that the listener is bound to, which decides whether anonymous clients are admitted. */
  readonly listener: Address;
  readonly socket: Socket;
  /** Ends the connection. The refusal has already been counted and logged. */
  close(refusal: Refusal): void;
}

let arrivals = 0;

/** One connection's standing with the gate, whatever its protocol. */
export class Pass {
  readonly serial = ++arrivals;
  readonly protocol: string;
  readonly listener: Address;
  readonly socket: Socket;
  readonly address: string;
  /** What it counts as against the limit. TLS and WebSocket have buffers of their own, which no total can reach. */
  readonly places: number;
  login: Login | undefined;
  clientId: string | undefined;
  version: string | undefined;
  /** The user name that it gave. With an unknown one it may still be let in, as anonymous. */
  claimedName: string | undefined;
  published = 0;
  /** Its WebSocket handshake came through a proxy, so a loopback listener does not make it local. */
  forwarded = false;
  /** Runs until the client asks to log in. */
  timer: NodeJS.Timeout | undefined;
  readonly #gate: Gate;
  readonly #close: AcceptedSocket['close'];
  readonly #openedAt = performance.now();

  /** It keeps the parts and not the literal, which V8 would learn to make old. That would keep each closed connection. */
  constructor(gate: Gate, { protocol, listener, socket, close }: AcceptedSocket) {
    this.#gate = gate;
    this.#close = close;
    this.protocol = protocol;
    this.listener = listener;
    this.socket = socket;
    this.address = socket.remoteAddress?.replace(/^::ffff:/, '') ?? 'unknown';
    this.places = 'encrypted' in socket || protocol === 'ws' ? 2 : 1;
  }

  get speaksAmqp(): boolean {
    return this.protocol.startsWith('amqp');
  }

  get loggedIn(): boolean {
    return this.login !== undefined;
  }

  /** Rejects with a Refusal, which is already counted and logged. */
  async logIn(username: string | undefined, password: Buffer | undefined, clientId?: string): Promise<Login> {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.clientId = clientId;
    this.claimedName = username || undefined;
    try {
      return await this.#gate.identify(this, password);
    } catch (error) {
      throw this.refuse(error);
    }
  }

  /** Counts and logs a refusal under this client's name. */
  refuse(error: unknown): Refusal {
    const refusal = Refusal.from(error);
    const { client_id, user = this.claimedName, protocol, address } = this.view();
    this.#gate.refusals.add({ client_id, user, protocol, address }, refusal);
    return refusal;
  }

  /** Frees its place, as the closing of its socket also does. */
  release(): void {
    clearTimeout(this.timer);
    if (this.#gate.passes.delete(this.serial)) this.#gate.placesTaken -= this.places;
  }

  get released(): boolean {
    return this.#gate.passes.get(this.serial) === undefined;
  }

  expel(error: unknown): void {
    this.#close(this.refuse(error));
  }

  view(): DeviceView {
    return {
      client_id: this.clientId,
      user: this.login?.name,
      protocol: this.protocol,
      version: this.version,
      address: this.address,
      connected_seconds: Math.floor((performance.now() - this.#openedAt) / 1000),
      published: this.published,
    };
  }
}

/** Decides who gets in and stays in, for every listener of the broker. */
export class Gate {
  readonly refusals: RefusalLog;
  readonly #users: Users;
  readonly #passwords: PasswordChecker;
  readonly #config: () => BrokerConfig;
  readonly passes = new Roster<number, Pass>();
  placesTaken = 0;
  readonly #access: AccessRules;

  constructor(users: Users, access: AccessRules, refusals: RefusalLog, config: () => BrokerConfig) {
    this.#access = access;
    this.#users = users;
    this.#passwords = new PasswordChecker(users);
    this.refusals = refusals;
    this.#config = config;
  }

  get maxPacketBytes(): number {
    return this.#config().max_packet_size;
  }

  get connections(): number {
    return this.passes.size;
  }

  /** Call it as the socket is accepted. Undefined means that it was over the limit, and has been closed. */
  admit(arrival: AcceptedSocket): Pass | undefined {
    const { max_connections, connect_timeout } = this.#config();
    const pass = new Pass(this, arrival);
    while (this.placesTaken + pass.places > max_connections) {
      const full = new Refusal(
        'too_many_connections',
        `all ${max_connections} places are taken, and TLS or WebSocket takes two (broker.max_connections)`,
      );
      // Sockets that say nothing must not be able to keep devices out.
      const loser = [...this.passes.values()].find(({ timer }) => timer) ?? pass;
      loser.refuse(full);
      loser.socket.destroy();
      loser.release();
      if (loser === pass) return undefined;
    }
    const late = (): void =>
      pass.expel(new Refusal('connect_timeout', `no login within ${connect_timeout} ms (broker.connect_timeout)`));
    pass.timer = setTimeout(late, connect_timeout).unref();
    this.passes.set(pass.serial, pass);
    this.placesTaken += pass.places;
    pass.socket.on('close', () => pass.release());
    return pass;
  }

  async identify(pass: Pass, password: Buffer | undefined): Promise<Login> {
    const name = this.#nameToCheck(pass, password);
    const certified = this.#certifiedUser(pass.socket);
    let user = certified && (name ?? certified.name) === certified.name ? certified : undefined;
    if (!user && name !== undefined) {
      user = await this.#passwords.check({
        address: pass.address,
        name,
        password: password ?? Buffer.alloc(0),
        maxFailures: this.#config().max_login_failures,
        abandoned: () => pass.released,
      });
      if (this.#users.get(name)?.hash !== user.hash) throw REVOKED;
    }
    if (!user && !this.#admitsAnonymous(pass)) {
      const how = pass.forwarded ? 'is not local, and ' : '';
      throw new Refusal('anonymous', `it ${how}gave no user name: add one with \`edgebridge user add\``);
    }
    pass.login = this.#access.loginOf(user?.name, pass.clientId);
    return pass.login;
  }

  devices(): DeviceView[] {
    return [...this.passes.values()].filter(({ loggedIn }) => loggedIn).map((pass) => pass.view());
  }

  /** Puts out the chosen clients of those that have logged in. */
  expel(chosen: (login: Login, pass: Pass) => boolean, refusal: Refusal): void {
    for (const pass of [...this.passes.values()]) {
      if (!pass.login || !chosen(pass.login, pass)) continue;
      pass.login.revoke();
      pass.expel(refusal);
    }
  }

  /** Puts out the clients that the config no longer admits. */
  review(): void {
    const refusal = new Refusal('anonymous', 'anonymous clients are no longer admitted');
    this.expel(({ name }, pass) => name === undefined && !this.#admitsAnonymous(pass), refusal);
  }

  /** Many clients cannot leave the name out: Tasmota sends DVES_USER, and most AMQP clients guest/guest. */
  #nameToCheck({ claimedName: name, speaksAmqp }: Pass, password: Buffer | undefined): string | undefined {
    if (name === undefined || this.#users.get(name)) return name;
    const guest = speaksAmqp && name === 'guest' && password?.toString() === 'guest';
    return guest || this.#config().allow_anonymous ? undefined : name;
  }

  #admitsAnonymous({ listener, forwarded }: Pass): boolean {
    return this.#config().allow_anonymous ?? (isLoopback(listener.host || 'localhost') && !forwarded);
  }

  #certifiedUser(socket: Socket | TLSSocket): User | undefined {
    if (!('encrypted' in socket)) return undefined;
    const { client_ca_file, require_client_cert } = this.#config().tls ?? {};
    const subject = client_ca_file ? socket.getPeerCertificate()?.subject : undefined;
    if (!subject && !require_client_cert) return undefined;
    if (!subject) throw new Refusal('bad_certificate', 'it showed no certificate');
    if (!socket.authorized) throw new Refusal('bad_certificate', String(socket.authorizationError));
    return typeof subject.CN === 'string' ? this.#users.get(subject.CN) : undefined;
  }
}
