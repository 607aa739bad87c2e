/**
 * The driver for both MySQL and MariaDB. It asks the server which of the two it is, so a definition that names the
 * wrong one still works.
 */
import type { Login } from '../../core/index.js';
import type { Located } from '../../schema/definition.js';
import { hasCode } from '../../schema/errors.js';
import { adminItself, readOnly } from '../refusals.js';
import type { Connection, Driver, LoginContext } from '../sql-target.js';
import { checkUser, readAccounts, readFacts, type Account, type Facts } from './accounts.js';
import { sqlSession } from './change.js';
import { ACCESS_DENIED, errorNumber, isBlocked, loginError, statementError } from './errors.js';
import { handOver, isClonePair } from './hand-over.js';
import { logIn, readView, type AdminView } from './login.js';
import { hasOpenChange } from './open-change.js';
import { connectedReplicas, visitSessions } from './replicas.js';
import { Session } from './session.js';
import { doubtfulRefusal } from './tls-requirement.js';
import { describeSessions } from './usage.js';

interface MySqlConnection extends Connection {
  /** Reads the user's accounts as the admin. Undefined if the admin cannot read them. */
  view(): Promise<AdminView | undefined>;
}

export const driver: Driver<MySqlConnection> = {
  canLockAccounts: true,
  aliasesOf: () => undefined,
  doubtfulRefusal,
  connect,
  login: async ({ database }, as, options, context) =>
    logIn(database, as, options, { view: await askAdmin(context), noteLockoutLimit: context?.noteLockoutLimit }),
};

/**
 * Reads the user's accounts as the admin, before a login as the user. If the admin does not work, the login goes ahead
 * without them. An unreachable or unsupported server throws, since the user's login would fail too.
 */
async function askAdmin(context: LoginContext<MySqlConnection> | undefined): Promise<AdminView | undefined> {
  try {
    return await context?.asAdmin?.((connection) => connection.view());
  } catch (error) {
    if (hasCode(error, 'database-unreachable', 'database-unsupported')) throw error;
    return undefined;
  }
}

export function openSession(database: Located['database'], as: Login): Promise<Session | 'refused'> {
  return Session.open(database, as).catch((error: unknown) => {
    if (errorNumber(error) === ACCESS_DENIED) return 'refused' as const;
    throw loginError(error, database, as.username);
  });
}

async function connect(definition: Located, as: Login): Promise<MySqlConnection | 'refused'> {
  const { database, username } = definition;
  const session = await openSession(database, as);
  if (session === 'refused') return session;
  const fail = (error: unknown) => Promise.reject(statementError(error, definition));
  const inspect = async (facts: Facts): Promise<boolean> => {
    const accounts = await readAccounts(session, facts, username);
    checkUser(accounts, facts, definition);
    return accounts.length > 0;
  };
  return {
    close: () => session.close(),
    isClonePair: (...pair) => isClonePair(session, pair).catch(fail),
    handOver: (what) => handOver(session, what).catch(fail),
    inspectUser: () => readFacts(session).then(inspect).catch(fail),
    hasOpenChange: () => hasOpenChange(session, username, as.username !== username).catch(fail),
    connectedReplicas: () => connectedReplicas(session).catch(fail),
    visitSessions: (usernames, options) =>
      visitSessions(session, usernames, { ...options, isAdmin: as.username !== username }).catch(fail),
    describeSessions: (usernames, query) =>
      describeSessions(session, usernames, { ...query, isAdmin: as.username !== username }).catch(fail),
    allLogins: async () => (await import('./all-logins.js')).allLogins(session).catch(fail),
    view: () =>
      readFacts(session)
        .then((facts) => readView(session, facts, username))
        .catch((error: unknown) => (hasCode(error, 'database-unsupported') ? fail(error) : undefined)),

    async startSession(actor, { mayBeDisabled } = {}) {
      const facts = await readFacts(session).catch(fail);
      if (facts.isReadOnly) throw readOnly(database);
      const ctx = { session, definition, facts, ownPassword: undefined, checkLater: undefined };
      if (actor === 'self') return sqlSession({ ...ctx, ownPassword: as.password });
      if (facts.actor === username) throw adminItself(username);

      const check = (accounts: Account[]) =>
        checkUser(mayBeDisabled ? accounts.map((each) => ({ ...each, isLocked: false })) : accounts, facts, definition);
      try {
        check(await readAccounts(session, facts, username));
        return sqlSession(ctx);
      } catch (error) {
        // A session of the user may have locked the grant tables. The check is put off until `setPassword`, whose
        // options say whether that session may be ended.
        return isBlocked(error) ? sqlSession({ ...ctx, checkLater: check }) : fail(error);
      }
    },
  };
}
