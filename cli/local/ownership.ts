/** Keeps two config files that share a store from mistaking each other's credential for their own. */
import { decodeState, isAdopted, lastPlace, type Target } from '../../shared/core/index.js';
import { otherLogins, readValue } from '../../shared/secret-format/value.js';
import { realmOf } from '../../shared/schema/definition-facts.js';
import type { Definition } from '../../shared/schema/definition.js';
import { hostKey } from '../../shared/schema/host.js';
import { UsageError } from '../exit.js';
import { isSameConfig, partsOf } from './config-name.js';
import type { Document } from './document.js';

export function serverOf(database: Definition['database']): string {
  return database.stackit?.instanceId ?? realmOf(database);
}

export function accountOf({ username, database }: Definition): string {
  return `"${username}" at ${serverOf(database)}`;
}

/**
 * Returns the owner to record in the document, or throws if this config may not use it. The config that owns a document
 * may point it at another server. Any other config may use it only for the same user on the same server.
 */
export async function ownerFor(
  document: Document,
  config: string,
  definition: Definition,
  target: () => Promise<Target>,
): Promise<Document['owner']> {
  const { owner, versions } = document;
  const ours = { config, account: accountOf(definition) };
  if ((owner && isSameConfig(owner.config, config)) || Object.keys(versions).length === 0) return ours;
  if (owner?.account === ours.account) return owner;
  if (!owner && (await isSameAccount(document, definition, target))) return ours;

  const state = decodeState(document.state);
  const { host, port } = lastPlace(state)?.coordinates ?? {};
  const account = owner?.account ?? `"${state.current.verified?.username}" at ${host}:${port}`;
  throw new UsageError(
    `The store holds ${definition.id} for ${account}${owner ? `, declared by ${owner.config}` : ''}, and this config ` +
      `declares it for ${ours.account}. Nothing was read or changed. Give this config a store of its own, or the ` +
      `database another key. If it is the same database at a new address, ${howToMove(owner?.config, config)}.`,
  );
}

function howToMove(owner: string | undefined, config: string): string {
  if (owner === undefined)
    return 'run "keyturn apply" once with the old host in this config, and then with the new one';
  const { base } = partsOf(owner);
  return base === partsOf(config).base
    ? 'run "keyturn apply" once with the new value written in place of its variable'
    : `set store.owner: ${JSON.stringify(base)} in this config`;
}

/**
 * Whether a document from a release that recorded no owner is for the account that is declared now. If the address
 * differs, only a login with the stored password can show that.
 */
async function isSameAccount(
  { state: stored, versions, labels }: Document,
  definition: Definition,
  open: () => Promise<Target>,
) {
  const state = decodeState(stored);
  const [adopted, verified] = [lastPlace(state), state.current.verified];
  if (!adopted || isAdopted(definition, state)) return true;
  const target = await open();
  const [then, now] = [adopted.coordinates, target.coordinates];
  if (verified?.username !== target.username) return false;
  if (hostKey(then.host ?? '') === hostKey(now.host ?? '') && then.port === now.port) return true;
  const value = readValue(versions[labels.current ?? ''], target.username, otherLogins(target));
  return value.kind === 'credential' && (await target.login(value)) === 'accepted';
}
