import { type Address, formatAddress } from '../core/address.ts';
import type { Change } from '../core/contracts.ts';
import { describeError, OperatorError } from '../core/errors.ts';

export interface Listener {
  /** The bound address, with the real port where 0 was asked for. */
  readonly address: Address;
  /** Stops accepting and frees the port. Connections that are open stay open. */
  close(): void;
}

export interface WantedListener<L extends Listener> {
  /** What it is for, as errors name it: `http.listen`. */
  readonly name: string;
  readonly address: Address;
  /** Anything else that needs a new socket when it changes, such as the certificate. */
  readonly variant?: string;
  open(): Promise<L>;
}

interface Bound<L extends Listener> {
  readonly wanted: WantedListener<L>;
  listener: L;
}

const identity = ({ name, address, variant }: WantedListener<Listener>): string =>
  JSON.stringify([name, address, variant]);

async function bind<L extends Listener>(wanted: WantedListener<L>): Promise<L> {
  try {
    return await wanted.open();
  } catch (error) {
    const taken = (error as NodeJS.ErrnoException).code === 'EADDRINUSE';
    const cause = taken ? 'the port is already in use' : describeError(error);
    throw new OperatorError(`${wanted.name}: cannot listen on ${formatAddress(wanted.address)}: ${cause}`);
  }
}

/** Listening sockets that follow the config: unchanged ones stay, and a port that cannot be had changes nothing. */
export class Listeners<L extends Listener = Listener> {
  #bound: Bound<L>[] = [];

  get(name: string): L | undefined {
    return this.#bound.find(({ wanted }) => wanted.name === name)?.listener;
  }

  async prepare(wantedListeners: readonly WantedListener<L>[]): Promise<Change> {
    const identities = new Set(wantedListeners.map(identity));
    const kept = this.#bound.filter(({ wanted }) => identities.has(identity(wanted)));
    const obsolete = this.#bound.filter((bound) => !kept.includes(bound));
    // A port that moves to another host or protocol has to be let go first.
    const displaced = obsolete.filter((old) =>
      wantedListeners.some((w) => w.address.port === old.listener.address.port),
    );
    const added: Bound<L>[] = [];
    const abort = async (): Promise<void> => {
      for (const { listener } of added) listener.close();
      for (const old of displaced) old.listener = await bind(old.wanted);
    };

    for (const { listener } of displaced) listener.close();
    try {
      for (const wanted of wantedListeners) {
        if (kept.some((bound) => identity(bound.wanted) === identity(wanted))) continue;
        added.push({ wanted, listener: await bind(wanted) });
      }
    } catch (error) {
      await abort();
      throw error;
    }
    const commit = (): void => {
      for (const old of obsolete) if (!displaced.includes(old)) old.listener.close();
      this.#bound = [...kept, ...added];
    };
    return { commit, abort };
  }

  close(): void {
    for (const { listener } of this.#bound.splice(0)) listener.close();
  }
}
