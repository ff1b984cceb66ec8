import type { Address } from '../../core/address.ts';
import { OperatorError } from '../../core/errors.ts';
import { deviceSettings } from '../device-settings.ts';
import type { AddedUser, ImportResult, NewUser, UserView } from '../shapes.ts';
import type { ImportOptions, Users } from './users.ts';

export const USERS_PATH = '/api/v1/admin/broker/users';

export class NoSuchUserError extends OperatorError {}

/** What `edgebridge user` does, whether through a running gateway's API or on a stopped one's store. */
export interface UserAdmin {
  list(): Promise<{ users: UserView[] }>;
  add(user: NewUser): Promise<AddedUser>;
  import(request: ImportOptions & { text: string }): Promise<ImportResult>;
  remove(name: string): Promise<{ removed: string }>;
}

export function localUserAdmin(
  users: Users,
  addresses: () => { mqtt?: Address; mqtts?: Address | undefined },
): UserAdmin {
  return {
    list: async () => ({ users: users.list() }),
    async add(user) {
      const { mqtt, mqtts } = addresses();
      return { ...(await users.add(user)), settings: mqtt && deviceSettings(mqtt, mqtts) };
    },
    async import({ text, ...options }) {
      if (typeof text !== 'string') throw new OperatorError('text must hold the password file', { exitCode: 2 });
      return users.import(text, options);
    },
    async remove(name) {
      if (!(await users.remove(name))) throw new NoSuchUserError(`there is no user ${name}`);
      return { removed: name };
    },
  };
}
