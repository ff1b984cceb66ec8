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

/** The open listeners of every service, less those that a reload under way has chosen to keep. */
const unclaimed = new Set<Bound<Listener>>();

function release(bound: Bound<Listener>): void {
  if (unclaimed.delete(bound)) bound.listener.close();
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
    const kept = this.#bound.filter((bound) => identities.has(identity(bound.wanted)) && unclaimed.delete(bound));
    const missing = wantedListeners.filter(
      (wanted) => !kept.some((bound) => identity(bound.wanted) === identity(wanted)),
    );
    // A port that moves to another host, protocol or service has to be let go first.
    const displaced = [...unclaimed].filter(({ listener }) =>
      missing.some(({ address }) => address.port === listener.address.port),
    );
    const added: Bound<L>[] = [];
    const abort = async (): Promise<void> => {
      for (const { listener } of added) listener.close();
      for (const bound of kept) unclaimed.add(bound);
      for (const bound of displaced) {
        bound.listener = await bind(bound.wanted);
        unclaimed.add(bound);
      }
    };

    displaced.forEach(release);
    try {
      for (const wanted of missing) added.push({ wanted, listener: await bind(wanted) });
    } catch (error) {
      await abort();
      throw error;
    }
    const commit = (): void => {
      this.close();
      this.#bound = [...kept, ...added];
      for (const bound of this.#bound) unclaimed.add(bound);
    };
    return { commit, abort };
  }

  close(): void {
    this.#bound.splice(0).forEach(release);
  }
}
