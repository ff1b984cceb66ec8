import type { TopicRules } from '../shapes.ts';
import { Login, NO_TOPICS, type RuleSource } from './login.ts';
import type { Users } from './users.ts';

/** The rules in force: those of the stored users, and the config's for anonymous clients. */
export class AccessRules implements RuleSource {
  revision = 0;
  /** Undefined: anonymous clients may use every topic. */
  anonymous: TopicRules | undefined;
  readonly #users: Users;

  constructor(users: Users) {
    this.#users = users;
  }

  rulesOf(user: string | undefined): TopicRules | undefined {
    return user === undefined ? this.anonymous : (this.#users.get(user) ?? NO_TOPICS);
  }

  loginOf(user: string | undefined, clientId: string | undefined): Login {
    return new Login(this, user, clientId);
  }
}
