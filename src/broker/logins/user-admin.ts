import type { Address } from '../../core/address.ts';
import { deviceSettings } from '../device-settings.ts';
import type { AddedUser, ImportRequest, ImportResult, NewUser, UserChanges, UserView } from '../shapes.ts';
import type { Users } from './users.ts';

export const USERS_PATH = '/api/v1/admin/broker/users';

/** What `edgebridge user` does, whether through a running gateway's API or on a stopped one's store. */
export interface UserAdmin {
  list(): Promise<{ users: UserView[] }>;
  add(user: NewUser): Promise<AddedUser>;
  change(name: string, changes: UserChanges): Promise<AddedUser>;
  import(request: ImportRequest): Promise<ImportResult>;
  remove(name: string, version?: string): Promise<{ removed: string }>;
}

export function localUserAdmin(
  users: Users,
  addresses: () => { mqtt?: Address | undefined; mqtts?: Address | undefined },
): UserAdmin {
  const withSettings = (user: Omit<AddedUser, 'settings'>): AddedUser => {
    const { mqtt, mqtts } = addresses();
    return { ...user, settings: deviceSettings(mqtt, mqtts) };
  };
  return {
    list: async () => ({ users: users.list() }),
    add: (user) => users.add(user).then(withSettings),
    change: (name, changes) => users.change(name, changes).then(withSettings),
    import: (request) => users.import(request),
    remove: (name, version) => users.remove(name, version).then(() => ({ removed: name })),
  };
}
