/**
 * A target on an RDS database. RDS supplies the address, the master user, and the state of the database and its secret.
 */
import type { SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { waitingFor, type Address, type Changer, type Replica, type Session, type Target } from '../core/index.js';
import type { GroupMember } from '../memberships/ports.js';
import type { Definition, RdsReference } from '../schema/definition.js';
import { MINUTE, SECOND } from '../schema/duration.js';
import { factsOf } from '../schema/engines/index.js';
import { hasCode, KeyturnError } from '../schema/errors.js';
import type { DatabaseMembership } from '../schema/membership.js';
import { serverKey } from '../schema/names.js';
import { wrapTarget, type Wrapper } from '../targets/wrap-target.js';
import type { RdsOptions } from './rds-api.js';
import { pendingBlueGreen } from './rds-blue-green.js';
import { describeDatabase, type RdsDatabase } from './rds-database.js';
import { setMasterPassword } from './rds-master-password.js';
import { listReplicas } from './rds-replicas.js';
import { secretOwner } from './secret-owner.js';

export interface RdsTargetOptions extends RdsOptions {
  /** The engine's own target, for a definition that says where the database is. */
  readonly open: (located: Definition) => Promise<Target>;
  readonly secretsManager: SecretsManagerClient;
}

const PROVIDER = { name: 'RDS' };
/**
 * How long the users of one database share a description of it. RDS allows few calls a second, and many users' jobs run
 * at the same time. A master's job always asks RDS again.
 */
const SHARE_FOR = 5 * SECOND;
/**
 * The connect timeout for a database that can pause. Resuming takes 15 seconds, or 30 and more after a long pause. An
 * attempt that times out has still started the resume.
 */
const WAKE_SECONDS = 20;
const PASSWORD_LAG = 5 * MINUTE;

const recent = new Map<string, { database: RdsDatabase; until: number }>();

export async function rdsTarget(definition: Definition, rds: RdsReference, options: RdsTargetOptions): Promise<Target> {
  const { master } = definition;
  const shared = master ? undefined : recent.get(serverKey(rds));
  const database = shared && shared.until > Date.now() ? shared.database : await describeRunning(rds, options);
  const { resourceId, createdAt, canPause, busyWith, masterSecret } = database;
  if (!master && rds.masterIsAdmin && definition.username === database.masterUsername) {
    throw new KeyturnError(
      'definition-invalid',
      `"${definition.username}" is the master. To have it rotated, remove this user and set the master's mode to manage.`,
    );
  }
  const located = await options.open(locate(definition, rds, database));
  const explained: Wrapper = (call) => call().catch((error: unknown) => explain(error, rds, options));
  const target = wrapTarget(located, explained);
  return {
    ...target,
    explainRefusal: (explainOptions) => explained(() => target.explainRefusal(explainOptions)),
    changer: master ? changerOfMaster(target.changer, master.mode, database, options) : target.changer,
    replicas:
      target.replicas === 'unsupported'
        ? target.replicas
        : {
            ...target.replicas,
            list: async () => withDeclared(await listReplicas(rds, database.resource, options), target.replicas),
          },
    provider: {
      ...PROVIDER,
      incarnation: resourceId,
      createdAt,
      canPause,
      busyWith,
      isRotating: masterSecret !== undefined && masterSecret.status !== 'active',
      fault: master && (database.failure ?? impairment(rds, database)),
      secret: master && (masterSecret?.arn ?? rds.masterSecret),
      ownsSecret: master !== undefined && masterSecret !== undefined,
      async whyDefer() {
        const id = await pendingBlueGreen(database.resource, options);
        return id && `the blue/green deployment ${id} to be switched over or deleted`;
      },
    },
  };
}

/** A declared replica may be one that RDS lists, or one that runs elsewhere. */
function withDeclared(listed: Replica[], replicas: Target['replicas']): Replica[] {
  const declared = replicas === 'unsupported' ? [] : replicas.declared;
  const isListed = ({ host, port }: Address) =>
    listed.some(({ address }) => address?.host.toLowerCase() === host.toLowerCase() && address.port === port);
  return [...listed, ...declared.filter(({ address }) => !isListed(address))];
}

/**
 * Who changes the master's password, given that there is no admin above it. If RDS manages the password, Keyturn asks
 * for a rotation. Otherwise the master changes its own password, with RDS's API as the fallback.
 */
function changerOfMaster(
  inDatabase: Changer,
  mode: 'follow' | 'manage',
  database: RdsDatabase,
  options: RdsTargetOptions,
): Changer {
  if (mode === 'follow' || inDatabase.by !== 'self') return { by: 'nobody' };
  if (!database.masterSecret) return { ...inDatabase, fallback: throughRds(database, options) };
  const owner = secretOwner(options.secretsManager, database.masterSecret.arn, options);
  return { by: 'owner', asUser: inDatabase.open, ...owner };
}

export async function rdsGroupMember(
  membership: DatabaseMembership,
  rds: RdsReference,
  open: (located: DatabaseMembership) => Promise<GroupMember>,
  options: RdsOptions,
): Promise<GroupMember> {
  const database = await describeRunning(rds, options);
  const located = { ...membership, database: placeOf(membership.database, rds, database) };
  const groupMember = await open(located).catch((error: unknown) => explain(error, rds, options));
  return { ...groupMember, canPause: database.canPause };
}

/** Asks RDS about the database, and caches the answer. Throws if it is stopped or has no writer to connect to. */
async function describeRunning(rds: RdsReference, options: RdsOptions): Promise<RdsDatabase> {
  recent.delete(serverKey(rds));
  const database = await describeDatabase(rds, options);
  if (database.isStopped) {
    throw new KeyturnError(
      'database-stopped',
      `The ${rds.kind} ${rds.id} is ${database.status}. Keyturn goes on once it runs.`,
    );
  }
  if (!database.endpoint) throw database.failure ?? waitingForRds(`the ${rds.kind} ${rds.id} to have a writer`);
  recent.set(serverKey(rds), { database, until: Date.now() + SHARE_FOR });
  return database;
}

export function placeOf(
  declared: Definition['database'],
  rds: RdsReference,
  database: RdsDatabase,
): Definition['database'] {
  const mastersSecret = rds.masterIsAdmin ? (database.masterSecret?.arn ?? rds.masterSecret) : undefined;
  return {
    ...declared,
    ...database.endpoint,
    consumers: declared.consumers ?? (database.global?.host ? { host: database.global.host } : undefined),
    dbname: declared.dbname ?? database.dbname ?? factsOf(declared.engine).dbname,
    adminSecret: declared.adminSecret ?? mastersSecret,
    ...(database.canPause && { connectSeconds: WAKE_SECONDS }),
  };
}

function locate(definition: Definition, rds: RdsReference, database: RdsDatabase): Definition {
  const place = placeOf(definition.database, rds, database);
  return definition.master
    ? { ...definition, username: database.masterUsername, database: { ...place, adminSecret: undefined } }
    : { ...definition, database: place };
}

/**
 * Rethrows an error, after asking RDS for a better reason if the database was unreachable. It may have been stopped a
 * moment ago, be broken, be restarting, or be paused.
 */
async function explain(error: unknown, rds: RdsReference, options: RdsOptions): Promise<never> {
  if (!hasCode(error, 'database-unreachable')) throw error;
  const { canPause, busyWith, failure } = await describeRunning(rds, options);
  if (failure) throw failure;
  if (busyWith) throw waitingForRds(`${busyWith} (${error.message})`);
  throw canPause
    ? new KeyturnError('database-waking', `${error.message} It may also be resuming from a pause.`)
    : error;
}

/** An error whose code makes the core wait for RDS, instead of treating this as an ordinary failure. */
function waitingForRds(what: string): KeyturnError {
  const { code, message } = waitingFor(what, PROVIDER);
  return new KeyturnError(code, message);
}

export function impairment({ kind, id }: RdsReference, { masterSecret }: RdsDatabase): KeyturnError | undefined {
  if (masterSecret?.status !== 'impaired') return undefined;
  return new KeyturnError(
    'master-impaired',
    `RDS says that the master secret of the ${kind} ${id} is impaired: it works, and cannot be rotated. Give RDS ` +
      'back its access to the secret and its KMS key, or turn password management off and on again.',
  );
}

function throughRds(database: RdsDatabase, options: RdsOptions): Session {
  return {
    overlap: 'unsupported',
    connections: 'unsupported',
    rehearse: 'unsupported',
    lag: PASSWORD_LAG,
    async setPassword({ password }, _kept, { confirmLease } = {}) {
      try {
        await confirmLease?.();
      } catch (error) {
        return { unapplied: error as Error };
      }
      return setMasterPassword(database, password, options);
    },
    close: () => Promise.resolve(),
  };
}
