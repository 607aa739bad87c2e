/**
 * Tracks users that were removed from the config during a grace period, so that their old passwords are still retired.
 * A store cannot list its documents, so one document lists the credentials that have had a grace period, and `apply`
 * looks there for those that are no longer declared.
 */
import * as z from 'zod';
import { retireRemoved, type Report, type Target } from '../../shared/core/index.js';
import type { Definition } from '../../shared/schema/definition.js';
import { KeyturnError } from '../../shared/schema/errors.js';
import type { RemovedUser } from '../backend.js';
import { isSameConfig } from './config-name.js';
import { databaseOf } from './definitions.js';
import { keyOf } from './documents.js';
import type { LocalStore } from './local-store.js';
import { accountOf, serverOf } from './ownership.js';
import { parseVersioned } from './versioned.js';

const FORMAT = 1;
/** The document's key. Every credential's key has a dot, so this one cannot collide with any. */
export const GRACE_PERIODS_KEY = 'grace-periods';

/** Maps each credential's id to the config file that declared it. */
const listSchema = z.looseObject({ format: z.literal(FORMAT), credentials: z.record(z.string(), z.string()) });

export class RemovedUsers {
  private known: Promise<Record<string, string>> | undefined;

  constructor(private readonly store: LocalStore) {}

  /** Adds a declared credential to the list. Call it when the credential is in a grace period. */
  async watch(id: string): Promise<void> {
    const { owner } = this.store;
    if ((await this.credentials())[id] !== owner) await this.write(id, owner);
  }

  /** The removed users whose old password may still work, or whose outbox is not empty. */
  async list(): Promise<RemovedUser[]> {
    const found: RemovedUser[] = [];
    for (const [id, owner] of Object.entries(await this.credentials())) {
      if (!isSameConfig(owner, this.store.owner) || this.store.definitions.has(id)) continue;
      const { state } = await this.store.open(id);
      const grace = state.cleanup.formerGrace ?? state.cleanup.grace;
      const problem = grace?.obstacle ?? state.failures.retire?.message ?? state.failures.publish?.message;
      if (grace ?? state.journal.outbox[0])
        found.push({ id, until: grace?.until, problem, place: this.store.documents.describe(keyOf(id)) });
    }
    return found;
  }

  retire(id: string): Promise<Report> {
    const { store } = this;
    return store.exclusively(id, (opened) =>
      retireRemoved(id, { ...store.portsOf(id, opened), target: (remembered) => this.targetOf(remembered) }),
    );
  }

  /** Takes removed users off the list once nothing is left to do for them. */
  async prune(): Promise<void> {
    const open = new Set((await this.list()).map(({ id }) => id));
    for (const [id, owner] of Object.entries(await this.credentials())) {
      if (isSameConfig(owner, this.store.owner) && !this.store.definitions.has(id) && !open.has(id))
        await this.write(id);
    }
  }

  /**
   * The target of a removed user. The address always comes from the config: a database on the same server that has an
   * admin, under any key, or else the database with the user's old key.
   */
  private async targetOf(remembered: Definition): Promise<Target> {
    const [ownKey = '', user] = remembered.id.split('/');
    const all = Object.entries(this.store.config.databases).map(([key, declared]) => {
      return { ...remembered, id: `${key}/${user}`, database: databaseOf(declared) };
    });
    const onServer = all.filter(({ database }) => serverOf(database) === serverOf(remembered.database));
    const definition =
      onServer.find(({ database }) => database.adminSecret) ?? all.find(({ id }) => id.startsWith(`${ownKey}/`));
    if (!definition) throw new KeyturnError('definition-invalid', 'the config no longer has its server with an admin');

    const target = await this.store.targetOf(definition);
    const heir = [...this.store.definitions.values()].find((other) => accountOf(other) === accountOf(definition));
    if (!heir) return target;
    const error = new KeyturnError('already-owned', `the user now belongs to ${heir.id}, whose next rotation ends it`);
    return { ...target, changer: { by: 'admin', open: () => Promise.reject(error) } };
  }

  private credentials(): Promise<Record<string, string>> {
    return (this.known ??= this.read().then(({ credentials }) => credentials));
  }

  private async read(): Promise<z.output<typeof listSchema>> {
    const { documents } = this.store;
    const text = await documents.get(GRACE_PERIODS_KEY);
    if (text === undefined) return { format: FORMAT, credentials: {} };
    const remedy = 'Restore it; or move it away, and Keyturn forgets the old passwords of users that were removed.';
    return parseVersioned(text, listSchema, { format: FORMAT, place: documents.describe(GRACE_PERIODS_KEY), remedy });
  }

  /** Records the credential's owner in the list. With no owner, takes the credential off the list. */
  private write(id: string, owner?: string): Promise<void> {
    return this.store.documents.exclusively(GRACE_PERIODS_KEY, async (writer) => {
      const list = await this.read();
      if (owner === undefined) delete list.credentials[id];
      else list.credentials[id] = owner;
      await writer.put(`${JSON.stringify(list, null, 2)}\n`);
      this.known = Promise.resolve(list.credentials);
    });
  }
}
