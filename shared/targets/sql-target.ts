import { consumersPort } from '../schema/rds-proxy.js';
import type { ClonePair, ExplainOptions, Login, LoginOptions, Session, Target } from '../core/index.js';
import { CLONE_SUFFIX, type Located } from '../schema/definition.js';
import { hasCode, type KeyturnError } from '../schema/errors.js';
import type { AccessMembership, RoleMembership } from '../schema/membership.js';
import type { AdminLogin } from './admin-login.js';
import { notingRefusals } from './refused-logins.js';
import type { SpareConnections } from './spare-connections.js';
import { sqlReplicas, type ReplicaConnection } from './sql-replicas.js';

export type LocatedMembership = RoleMembership & Pick<Located, 'database'>;
export type LocatedAccess = AccessMembership & Pick<Located, 'database'>;

/**
 * What each SQL engine implements. Methods fail with a `KeyturnError`. `refused` is a definite refusal of the password.
 */
export interface Driver<Own extends Connection = Connection> {
  /** Whether refused logins can lock an account. If so, `login` reports the limit to its context. */
  readonly canLockAccounts: boolean;
  /** The two logins that take turns under `overlap`. Undefined where one login can have two passwords. */
  aliasesOf(username: string): readonly [string, string] | undefined;
  /** The error to report for a refused login that no admin can look into, unless only the password can be its cause. */
  doubtfulRefusal?(definition: Located): KeyturnError | undefined;
  login(
    definition: Located,
    login: Login,
    options?: LoginOptions,
    context?: LoginContext<Own>,
  ): Promise<'accepted' | 'refused'>;
  /** `spares` is given only for the admin. The driver may take its connection from there, and put it back. */
  connect(definition: Located, as: Login, spares?: SpareConnections): Promise<Own | 'refused'>;
}

/** What a driver's `login` may use when the server's answer alone is not enough. */
export interface LoginContext<Own extends Connection = Connection> {
  /** Connects as the admin, runs `act` and closes the connection. Undefined if there is no admin. */
  readonly asAdmin: (<Result>(act: (connection: Own) => Promise<Result>) => Promise<Result>) | undefined;
  /** Tells the target how many refused logins in a row lock the account. Infinity means that none do. */
  readonly noteLockoutLimit: (limit: number) => void;
}

export interface Connection extends ReplicaConnection {
  /** As the admin. Whether the user exists; throws if no new password would let it in. */
  inspectUser(): Promise<boolean>;
  /** Checks that this login may change the password, and returns a session. Closing that closes this connection. */
  startSession(as: 'admin' | 'self', options?: OpenOptions): Promise<SqlSession>;
  /** As the admin. Whether the two can be a user and its clone. */
  isClonePair(username: string, clone: string): Promise<ClonePair>;
  /** As the admin. Gives one login the rights or objects of the other, as the engine needs. A repeat is harmless. */
  handOver(what: HandOver): Promise<void>;
  /** As the admin or as the user, with no other checks. Whether a change of ours to this user may yet take effect. */
  hasOpenChange(): Promise<boolean>;
  close(): Promise<void>;
}

/** The port's `Session` for a SQL server, where no capability is `'unsupported'`. */
export type SqlSession = { readonly [Key in keyof Session]: Exclude<Session[Key], 'unsupported'> };

/** A transfer of rights or objects between a user and its clone, in either direction. */
export interface HandOver {
  readonly from: string;
  readonly to: string;
  /** Set if the clone is being given up. */
  readonly isFinal: boolean;
}

export interface OpenOptions {
  /** Opens the session even if the user is disabled, so that its password can be ended. The user stays disabled. */
  readonly mayBeDisabled?: boolean;
}

export interface SqlTarget extends Target {
  readonly hasOpenChange: Exclude<Target['hasOpenChange'], 'unsupported'>;
  readonly openAsAdmin: (admin: AdminLogin, options?: OpenOptions) => Promise<SqlSession>;
}

/** A user of a SQL server, changed through an admin or by itself. */
export function sqlTarget(
  driver: Driver,
  definition: Located,
  admin: AdminLogin | undefined,
  spares?: SpareConnections,
): SqlTarget {
  const { username, database } = definition;
  const { engine, host, port, dbname, consumers } = database;
  const aliases = driver.aliasesOf(username);
  const isClone = (as: Login) => as.username === username + CLONE_SUFFIX;
  const isAdmin = (as: Login) => ![username, ...(aliases ?? [])].includes(as.username) && !isClone(as);
  const { always: connect, unlessRefused } = notingRefusals(database, (as) =>
    driver.connect(definition, as, isAdmin(as) ? spares : undefined),
  );
  const connectForCheck = driver.canLockAccounts ? unlessRefused : connect;
  let lockoutLimit: number | undefined;
  const context: LoginContext = {
    asAdmin: admin && (async (act) => useOnce(await admin.connect(connectForCheck), act)),
    noteLockoutLimit: (limit) => void (lockoutLimit = limit),
  };

  async function hasOpenChange(password?: string): Promise<boolean | 'refused'> {
    const ask = (connection: Connection) => connection.hasOpenChange();
    try {
      if (admin) return await useOnce(await admin.connect(connect), ask);
    } catch (error) {
      if (password === undefined || !hasCode(error, 'admin-refused', 'admin-secret-invalid')) throw error;
    }
    if (password === undefined) return 'refused';
    // Only an admin creates aliases, so they are tried only if the definition has an admin.
    for (const login of [username, ...((admin && aliases) ?? [])]) {
      const connection = await connect({ username: login, password });
      if (connection !== 'refused') return useOnce(connection, ask);
    }
    return 'refused';
  }

  async function explainRefusal({ mustLook }: ExplainOptions = {}): Promise<'password' | 'user-missing'> {
    const doubt = driver.doubtfulRefusal?.(definition);
    if (doubt && !admin) throw doubt;
    let connection: Connection | undefined;
    try {
      // With `mustLook`, a refused admin fails the job. So ask the server even if it refused this login before, since
      // someone may have corrected the admin there.
      connection = await admin?.connect(mustLook ? connect : connectForCheck);
      return (await connection?.inspectUser()) === false ? 'user-missing' : 'password';
    } catch (error) {
      if (hasCode(error, 'admin-refused') && !doubt && !mustLook) return 'password';
      throw error;
    } finally {
      await connection?.close();
    }
  }

  async function openAsAdmin(through: AdminLogin, options?: OpenOptions): Promise<SqlSession> {
    const connection = await through.connect(connect);
    return connection.startSession('admin', options).catch(async (error: unknown) => {
      through.forget();
      await connection.close();
      throw error;
    });
  }

  async function openAsUser(password: string): Promise<Session | 'refused'> {
    const connection = await connect({ username, password });
    if (connection === 'refused') return connection;
    return connection.startSession('self').catch(async (error: unknown) => {
      await connection.close();
      throw error;
    });
  }

  return {
    account: `${username} at ${host.toLowerCase().replace(/\.$/, '')}:${port}`,
    username,
    aliases,
    coordinates: {
      engine,
      host: consumers?.host ?? host,
      port: consumers?.port ?? consumersPort(consumers?.host, engine, port),
      dbname,
    },
    clone: undefined,
    provider: undefined,
    alignNodes: 'unsupported',
    changer: admin
      ? { by: 'admin', open: () => openAsAdmin(admin) }
      : { by: 'self', open: openAsUser, fallback: 'unsupported' },
    login: (login, options) => driver.login(definition, login, options, context),
    lockoutLimit: driver.canLockAccounts ? () => lockoutLimit : 'unsupported',
    hasOpenChange,
    ...sqlReplicas(
      {
        connect: (...parts) => driver.connect(...parts),
        login: (place, as) =>
          sqlTarget(driver, { ...place, username: isClone(as) ? as.username : username }, admin).login(as),
      },
      definition,
      admin,
    ),
    explainRefusal,
    openAsAdmin,
  };
}

export function useOnce<Result>(
  connection: Connection,
  act: (connection: Connection) => Promise<Result>,
): Promise<Result> {
  return act(connection).finally(() => connection.close());
}
