/** Keeps two config files that share a store from mistaking each other's credential for their own. */
import { dirname, relative, resolve } from 'node:path';
import { decodeState, isAdopted, lastPlace, type Target } from '../../shared/core/index.js';
import { otherLogins, readValue } from '../../shared/secret-format/value.js';
import type { StoreConfig } from '../../shared/schema/config-store.js';
import { realmOf } from '../../shared/schema/definition-facts.js';
import type { Definition } from '../../shared/schema/definition.js';
import { hostKey } from '../../shared/schema/host.js';
import { UsageError } from '../exit.js';
import type { Document } from './document.js';

/**
 * A name for the config file: `store.owner`, or else a relative path, so that it is usually the same in every checkout.
 *
 * One file may serve several environments through `${env:NAME}`. Each gets a name of its own. Otherwise a run for
 * staging would look like a move of production's credential, and would overwrite its password.
 */
export function configNameOf({ type, path = '.keyturn', owner }: StoreConfig, file: string, environment = ''): string {
  const place = relative(type === 'file' ? resolve(dirname(file), path) : resolve(file, '../..'), file);
  return owner ?? (environment ? `${place} with ${environment}` : place);
}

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
  if (owner?.config === config || Object.keys(versions).length === 0) return ours;
  if (owner?.account === ours.account) return owner;
  if (!owner && (await isSameAccount(document, definition, target))) return ours;

  const state = decodeState(document.state);
  const { host, port } = lastPlace(state)?.coordinates ?? {};
  const account = owner?.account ?? `"${state.current.verified?.username}" at ${host}:${port}`;
  const ifMoved = owner
    ? `set store.owner: ${JSON.stringify(owner.config)} in this config`
    : 'run "keyturn apply" once with the old host in this config, and then with the new one';
  throw new UsageError(
    `The store holds ${definition.id} for ${account}${owner ? `, declared by ${owner.config}` : ''}, and this config ` +
      `declares it for ${ours.account}. Nothing was read or changed. Give this config a store of its own, or the ` +
      `database another key. If it is the same database at a new address, ${ifMoved}.`,
  );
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
