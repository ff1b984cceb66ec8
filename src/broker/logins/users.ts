import { OperatorError } from '../../core/errors.ts';
import { SerialQueue } from '../../core/serial-queue.ts';
import { topicFilterProblem } from '../../match/topic.ts';
import type { Store } from '../../store/store.ts';
import type { Table } from '../../store/table.ts';
import type { ImportResult, NewUser, UserView } from '../shapes.ts';
import { parsePasswordFile } from './password-file.ts';
import { CHOSEN_ROUNDS, GENERATED_ROUNDS, generatePassword, hashPassword } from './passwords.ts';

const MAX_USERS = 20_000;
const MAX_FILTERS = 100;
const MAX_TEXT_BYTES = 256;

export interface User extends UserView {
  hash: string;
}

type Rules = Pick<UserView, 'publish' | 'subscribe'>;
export type ImportOptions = Omit<NewUser, 'name' | 'password'>;

export class UserExistsError extends OperatorError {}

function invalid(problem: string): never {
  throw new OperatorError(problem, { exitCode: 2 });
}

function textProblem(what: string, text: unknown): string | undefined {
  if (typeof text !== 'string' || text === '') return `the ${what} must be text, and not empty`;
  return Buffer.byteLength(text) > MAX_TEXT_BYTES ? `the ${what} is longer than ${MAX_TEXT_BYTES} bytes` : undefined;
}

function nameProblem(name: string): string | undefined {
  const unusable = /[\p{Cc}\uFFFD]|^\s|\s$|^\.\.?$/u.test(name);
  const rule = 'the name must be UTF-8 with no control characters or outer spaces, and not . or ..';
  return textProblem('name', name) ?? (unusable ? rule : undefined);
}

function checkFilters(right: string, filters: unknown): string[] {
  if (!Array.isArray(filters) || filters.length > MAX_FILTERS) {
    invalid(`${right} must be a list of at most ${MAX_FILTERS} topic filters`);
  }
  for (const filter of filters) {
    const problem = textProblem('filter', filter) ?? topicFilterProblem(filter);
    if (problem) invalid(`${right} filter ${JSON.stringify(filter)}: ${problem}`);
  }
  return filters;
}

/** A user who is replaced only to change the password keeps the rules that they had. */
function rulesOf({ publish, subscribe }: ImportOptions, previous: Rules | undefined): Rules {
  if (publish === undefined && subscribe === undefined) {
    return { publish: previous?.publish ?? ['#'], subscribe: previous?.subscribe ?? ['#'] };
  }
  return { publish: checkFilters('publish', publish ?? []), subscribe: checkFilters('subscribe', subscribe ?? []) };
}

function viewOf({ hash: _, ...view }: User): UserView {
  return view;
}

/** The stored logins. Every change is flushed before it takes effect. */
export class Users {
  /** Called when a user is replaced or removed. */
  onRevoke: (old: User, replacement: User | undefined) => void = () => {};
  readonly #store: Store;
  readonly #table: Table<User>;
  readonly #users = new Map<string, User>();
  readonly #changes = new SerialQueue();

  constructor(store: Store) {
    this.#store = store;
    this.#table = store.table<User>('broker-users');
    for (const user of this.#table.values()) this.#users.set(user.name, user);
  }

  get(name: string): User | undefined {
    return this.#users.get(name);
  }

  list(): UserView[] {
    return [...this.#users.values()].map(viewOf).sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  /** Returns the password only if it generated one. */
  add(request: NewUser): Promise<UserView & { password?: string }> {
    return this.#changes.run(async () => {
      const { name, password = generatePassword() } = request;
      const problem = nameProblem(name) ?? textProblem('password', password);
      if (problem) invalid(problem);
      if (this.#users.has(name) && request.replace !== true)
        throw new UserExistsError(`user ${name} already exists, and replacing it was not asked for`);
      const generated = request.password === undefined;
      const user = this.#build(
        name,
        await hashPassword(password, generated ? GENERATED_ROUNDS : CHOSEN_ROUNDS),
        request,
      );
      await this.#put([user]);
      return generated ? { ...viewOf(user), password } : viewOf(user);
    });
  }

  import(passwordFile: string, options: ImportOptions): Promise<ImportResult> {
    return this.#changes.run(async () => {
      const entries = [...parsePasswordFile(passwordFile, nameProblem)];
      const keep = (name: string): boolean => this.#users.has(name) && options.replace !== true;
      const skipped = entries.map(([name]) => name).filter(keep);
      const users = entries.filter(([name]) => !keep(name)).map(([name, hash]) => this.#build(name, hash, options));
      await this.#put(users);
      return { imported: users.map(({ name }) => name), skipped };
    });
  }

  /** False if there is no such user. */
  remove(name: string): Promise<boolean> {
    return this.#changes.run(async () => {
      const user = this.#users.get(name);
      if (!user) return false;
      await this.#flush([this.#table.remove(name)]);
      this.#users.delete(name);
      this.onRevoke(user, undefined);
      return true;
    });
  }

  /** Swaps in a stronger hash of the same password. If the write fails, the stored one still works. */
  strengthen(user: User, hash: string): Promise<void> {
    return this.#changes.run(async () => {
      if (this.#users.get(user.name) !== user) return;
      user.hash = hash;
      void this.#table.put(user.name, user);
    });
  }

  #build(name: string, hash: string, options: ImportOptions): User {
    return { name, hash, ...rulesOf(options, this.#users.get(name)), created_at: new Date().toISOString() };
  }

  async #put(users: User[]): Promise<void> {
    const added = users.filter(({ name }) => !this.#users.has(name)).length;
    if (this.#users.size + added > MAX_USERS) invalid(`there can be at most ${MAX_USERS} users`);
    await this.#flush(users.map((user) => this.#table.put(user.name, user)));
    for (const user of users) {
      const old = this.#users.get(user.name);
      this.#users.set(user.name, user);
      if (old) this.onRevoke(old, user);
    }
  }

  async #flush(writes: Promise<void>[]): Promise<void> {
    this.#store.hurry();
    await Promise.all(writes);
  }
}
