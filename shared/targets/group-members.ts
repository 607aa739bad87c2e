import type { GroupMember } from '../memberships/ports.js';
import type { SecretStore } from '../core/index.js';
import { factsOf } from '../schema/engines/index.js';
import { KeyturnError } from '../schema/errors.js';
import type { Membership } from '../schema/membership.js';
import { AdminLogin, type AdminCache } from './admin-login.js';
import { ENGINE_CODE } from './table.js';

export async function groupMemberFor(
  membership: Membership,
  store: Pick<SecretStore, 'read'>,
  cache: AdminCache,
): Promise<GroupMember> {
  if ('proxmox' in membership) return (await import('./proxmox/group-member.js')).proxmoxGroupMember(membership, store);

  const { engine, adminSecret, host, port } = membership.database;
  if (adminSecret === undefined || host === undefined || port === undefined)
    throw new KeyturnError('admin-required', 'A membership needs an admin. Declare one on the database.');
  const located = { ...membership, database: { ...membership.database, host, port } };
  const { groupMember, access } = ENGINE_CODE[engine];
  const open =
    'schema' in located
      ? access?.bind(undefined, located)
      : groupMember !== 'unsupported' && groupMember.bind(undefined, located);
  if (!open) {
    const lacks = 'schema' in located ? 'access' : 'memberships';
    throw new KeyturnError('definition-invalid', `${factsOf(engine).title} has no ${lacks}.`);
  }
  return new AdminLogin(adminSecret, store, cache, factsOf(engine).otherRefusals).connect(open);
}
