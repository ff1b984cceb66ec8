import { randomBytes } from 'node:crypto';
import { OperatorError } from '../../core/errors.ts';
import { SerialQueue } from '../../core/serial-queue.ts';
import type { Store } from '../../store/store.ts';
import type { Table } from '../../store/table.ts';
import type {
  ImportRequest,
  ImportResult,
  NewUser,
  RuleChanges,
  TopicRules,
  UserChanges,
  UserView,
} from '../shapes.ts';
import { type MosquittoAcl, parseAclFile } from './acl-file.ts';
import { grantProblem, MAX_FILTERS, splitFilters } from './filters.ts';
import { nameProblem, passwordProblem } from './names.ts';
import { parsePasswordFile } from './password-file.ts';
import {
  CHOSEN_ROUNDS,
  GENERATED_ROUNDS,
  generatePassword,
  hashPassword,
  IMPORTED_ROUNDS,
  isHash,
} from './passwords.ts';

const MAX_USERS = 20_000;
const RIGHTS = ['publish', 'subscribe', 'deny'] as const;
const EVERY_TOPIC: TopicRules = { publish: ['#'], subscribe: ['#'], deny: [] };
/** No password matches it, so only a client certificate logs in. */
const NO_PASSWORD = '';

export interface User extends UserView {
  hash: string;
}

/** Release 0.2.0 stored neither denials nor versions. */
type StoredUser = Omit<User, 'deny' | 'version'> & Partial<User>;
type WithPassword = UserView & { password?: string };

export type UserChange = 'rules' | 'password' | 'removed';

export class NoSuchUserError extends OperatorError {}
/** The name is taken, or the user is no longer as the caller saw it. */
export class UserConflictError extends OperatorError {}

function refuse(problem: string | undefined): void {
  if (problem) throw new OperatorError(problem, { exitCode: 2 });
}

/** Each list that is given replaces that of `base`. */
function changedRules(base: TopicRules, changes: RuleChanges): TopicRules {
  const [publish = [], subscribe = [], deny = []] = RIGHTS.map((right) =>
    (changes[right] ?? base[right]).flatMap((text) => (base[right].includes(text) ? text : splitFilters(text))),
  );
  return { publish, subscribe, deny };
}

/** Whoever names topics for one right gets none for the other. A user who is replaced with no topics keeps its own. */
function newRules(changes: RuleChanges, previous: TopicRules = EVERY_TOPIC): TopicRules {
  const limited = changes.publish !== undefined || changes.subscribe !== undefined;
  return changedRules(limited ? { publish: [], subscribe: [], deny: previous.deny } : previous, changes);
}

function checkRules(rules: TopicRules): void {
  for (const right of RIGHTS) {
    if (rules[right].length > MAX_FILTERS) refuse(`${right} must be a list of at most ${MAX_FILTERS} topic filters`);
    for (const filter of rules[right]) {
      const problem = grantProblem(filter);
      refuse(problem && `${right} filter ${JSON.stringify(filter)}: ${problem}`);
    }
  }
}

function userOf(name: string, hash: string, rules: TopicRules, created_at = new Date().toISOString()): User {
  const { publish, subscribe, deny } = rules;
  checkRules(rules);
  return { name, hash, publish, subscribe, deny, created_at, version: randomBytes(6).toString('hex') };
}

function viewOf({ hash: _, ...view }: User): UserView {
  return view;
}

/** With no password given, it makes one. */
async function credentialsOf(chosen: string | undefined): Promise<{ hash: string; password?: string }> {
  if (chosen !== undefined) {
    refuse(passwordProblem(chosen));
    return { hash: await hashPassword(chosen, CHOSEN_ROUNDS) };
  }
  const password = generatePassword();
  return { hash: await hashPassword(password, GENERATED_ROUNDS), password };
}

/** The stored logins. Every change is flushed before it takes effect. */
export class Users {
  onChange: (changes: ReadonlyMap<string, UserChange>) => void = () => {};
  readonly #store: Store;
  readonly #table: Table<StoredUser>;
  readonly #users = new Map<string, User>();
  readonly #changes = new SerialQueue();

  constructor(store: Store) {
    this.#store = store;
    this.#table = store.table<StoredUser>('broker-users');
    for (const user of this.#table.values()) this.#users.set(user.name, { deny: [], version: 'first', ...user });
  }

  get(name: string): User | undefined {
    return this.#users.get(name);
  }

  list(): UserView[] {
    return [...this.#users.values()].map(viewOf).sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  /** Returns the password only if it generated one. */
  add(request: NewUser): Promise<WithPassword> {
    return this.#changes.run(async () => {
      const { name } = request;
      refuse(nameProblem(name));
      if (this.#users.has(name) && !request.replace)
        throw new UserConflictError(`user ${name} already exists, and replacing it was not asked for`);
      const { hash, ...generated } = await credentialsOf(request.password);
      const user = userOf(name, hash, newRules(request, this.#users.get(name)));
      await this.#put([user]);
      return { ...viewOf(user), ...generated };
    });
  }

  /** Changes only what is given. Returns the password only if it generated one. */
  change(name: string, changes: UserChanges): Promise<WithPassword> {
    return this.#changes.run(async () => {
      const old = this.#current(name, changes.version);
      const { password, generate_password } = changes;
      if (password !== undefined && generate_password) refuse('give a password or have one generated, not both');
      const { hash, ...generated } =
        password !== undefined || generate_password ? await credentialsOf(password) : { hash: old.hash };
      const user = userOf(name, hash, changedRules(old, changes), old.created_at);
      await this.#put([user]);
      return { ...viewOf(user), ...generated };
    });
  }

  /** With an ACL file and no password file, it changes the topics of the users that the ACL file names. */
  import(request: ImportRequest): Promise<ImportResult> {
    return this.#changes.run(async () => {
      const acl = request.acl === undefined ? undefined : parseAclFile(request.acl);
      const secrets = parsePasswordFile(request.text ?? '');
      if (acl && RIGHTS.some((right) => request[right])) refuse('give topics or an ACL file, not both');
      const notes = acl ? [...acl.notes, ...this.#addAclUsers(secrets, acl, request)] : [];
      if (secrets.size === 0 && !acl) refuse('nothing was imported: the password file holds no users');
      const overwrites = request.replace || request.text === undefined;
      const skipped = [...secrets.keys()].filter((name) => !overwrites && this.#users.has(name));
      for (const name of skipped) secrets.delete(name);
      this.#checkRoom(secrets.keys());
      const users: User[] = [];
      let plain = 0;
      for (const [name, secret] of secrets) {
        const rules = acl ? (acl.users.get(name) ?? acl.others) : newRules(request, this.#users.get(name));
        const hashed = secret === NO_PASSWORD || isHash(secret);
        if (!hashed) plain++;
        users.push(userOf(name, hashed ? secret : await hashPassword(secret, IMPORTED_ROUNDS), rules));
      }
      await this.#put(users);
      if (plain > 0) notes.push(`passwords that were plain text, and are stored hashed: ${plain}`);
      return { imported: [...secrets.keys()], skipped, notes };
    });
  }

  remove(name: string, version?: string): Promise<void> {
    return this.#changes.run(async () => {
      this.#current(name, version);
      await this.#flush([this.#table.remove(name)]);
      this.#users.delete(name);
      this.onChange(new Map([[name, 'removed']]));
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

  /** Adds to `secrets` the users that only the ACL file names, and returns a note for each that is left out. */
  #addAclUsers(secrets: Map<string, string>, acl: MosquittoAcl, { passwordless }: ImportRequest): string[] {
    return [...acl.users.keys()].flatMap((name) => {
      const secret = secrets.get(name) ?? this.#users.get(name)?.hash ?? (passwordless ? NO_PASSWORD : undefined);
      if (secret === undefined) return `user ${name} has topics in the ACL file but no password, and is left out`;
      secrets.set(name, secret);
      return [];
    });
  }

  #current(name: string, version: string | undefined): User {
    const user = this.#users.get(name);
    if (!user) throw new NoSuchUserError(`there is no user ${name}`);
    if (version === undefined || version === user.version) return user;
    throw new UserConflictError(`user ${name} has been changed meanwhile; look at it again first`);
  }

  #checkRoom(names: Iterable<string>): void {
    const added = [...names].filter((name) => !this.#users.has(name)).length;
    if (this.#users.size + added > MAX_USERS) refuse(`there can be at most ${MAX_USERS} users`);
  }

  async #put(users: User[]): Promise<void> {
    this.#checkRoom(users.map(({ name }) => name));
    await this.#flush(users.map((user) => this.#table.put(user.name, user)));
    const changes = new Map<string, UserChange>();
    for (const user of users) {
      const old = this.#users.get(user.name);
      changes.set(user.name, old && old.hash !== user.hash ? 'password' : 'rules');
      this.#users.set(user.name, user);
    }
    this.onChange(changes);
  }

  async #flush(writes: Promise<void>[]): Promise<void> {
    this.#store.hurry();
    await Promise.all(writes);
  }
}
