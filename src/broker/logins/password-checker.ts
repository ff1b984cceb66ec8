import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import { Refusal } from '../../core/refusal.ts';
import { SerialQueue } from '../../core/serial-queue.ts';
import { ignore } from '../../core/waiting.ts';
import { CHOSEN_ROUNDS, GENERATED_ROUNDS, hashPassword, isWeak, verifyPassword } from './passwords.ts';
import type { User, Users } from './users.ts';

const FAILURE_PERIOD_MS = 60_000;
const USERS_PER_ADDRESS = 10;

export interface LoginAttempt {
  readonly address: string;
  readonly name: string;
  readonly password: Buffer;
  readonly maxFailures: number;
  /** A client that has gone is not worth a hash. */
  abandoned(): boolean;
}

/**
 * Hashes one password at a time, off the event loop, which leaves the other threads of Node's pool to the store. A
 * password that was right once is recognised from then on without the slow hash.
 */
export class PasswordChecker {
  readonly #users: Users;
  readonly #key = randomBytes(32);
  readonly #proven = new WeakMap<User, Buffer>();
  readonly #failures = new Map<string, number>();
  #periodEnd = 0;
  readonly #checks = new SerialQueue();
  /** Apart from the checks, so that no login waits for one. */
  readonly #upgrades = new SerialQueue();

  constructor(users: Users) {
    this.#users = users;
  }

  /** Rejects with a Refusal. */
  async check(attempt: LoginAttempt): Promise<User> {
    return this.#recognise(attempt) ?? this.#checks.run(() => this.#recognise(attempt) ?? this.#hash(attempt));
  }

  #recognise(attempt: LoginAttempt): User | undefined {
    this.#limit(pairOf(attempt), attempt.maxFailures);
    const user = this.#users.get(attempt.name);
    const proof = user && this.#proven.get(user);
    if (!proof) return undefined;
    if (timingSafeEqual(proof, this.#proofOf(attempt.password))) return user;
    throw this.#failed(attempt, 'the password is wrong');
  }

  async #hash(attempt: LoginAttempt): Promise<User> {
    this.#limit(attempt.address, attempt.maxFailures * USERS_PER_ADDRESS);
    if (attempt.abandoned()) throw new Refusal('connect_timeout', 'it left while its password waited to be checked');
    const user = this.#users.get(attempt.name);
    if (!user) {
      // An instant refusal would tell a stranger which names exist.
      await hashPassword(attempt.password, GENERATED_ROUNDS);
      throw this.#failed(attempt, 'there is no such user');
    }
    if (!(await verifyPassword(attempt.password, user.hash))) throw this.#failed(attempt, 'the password is wrong');
    this.#proven.set(user, this.#proofOf(attempt.password));
    if (isWeak(user.hash)) this.#upgrade(user, Buffer.from(attempt.password));
    return user;
  }

  #upgrade(user: User, password: Buffer): void {
    this.#upgrades
      .run(async () => this.#users.strengthen(user, await hashPassword(password, CHOSEN_ROUNDS)))
      .catch(ignore);
  }

  #proofOf(password: Buffer): Buffer {
    return createHmac('sha256', this.#key).update(password).digest();
  }

  #limit(key: string, maxFailures: number): void {
    if (performance.now() > this.#periodEnd) this.#failures.clear();
    if ((this.#failures.get(key) ?? 0) < maxFailures) return;
    throw new Refusal('too_many_logins', `${maxFailures} logins failed within a minute (broker.max_login_failures)`);
  }

  #failed(attempt: LoginAttempt, detail: string): Refusal {
    if (this.#failures.size === 0) this.#periodEnd = performance.now() + FAILURE_PERIOD_MS;
    for (const key of [attempt.address, pairOf(attempt)]) this.#failures.set(key, (this.#failures.get(key) ?? 0) + 1);
    return new Refusal('bad_login', detail);
  }
}

function pairOf({ address, name }: LoginAttempt): string {
  return `${address} ${name.slice(0, 256)}`;
}
