import type { Login } from '../../core/index.js';
import type { Located } from '../../schema/definition.js';
import type { SpareConnections } from '../spare-connections.js';
import type { Connection, Driver, SqlSession } from '../sql-target.js';
import { aliasesOf } from '../alias-names.js';
import { sqlSession } from './change.js';
import { checkVersion, statementError } from './errors.js';
import { logInOn, openSession, readLimits, unchecked, type Limits, type LoginTrial } from './login.js';
import { hasOpenChange } from './open-change.js';
import { checkAdmin, checkUser, checkWritable, readFacts } from './preflight.js';
import { Session } from './session.js';

interface PostgresConnection extends Connection {
  readLimits(login: string): Promise<Limits | undefined>;
}

export const driver: Driver<PostgresConnection> = {
  canLockAccounts: false,
  aliasesOf,
  connect,
  login(definition, as, options, context) {
    const asAdmin = context?.asAdmin;
    const ask = asAdmin && (() => asAdmin((admin) => admin.readLimits(as.username)));
    return login(definition, as, { ...options, readLimits: ask });
  },
};

async function login(definition: Located, as: Login, trial?: LoginTrial): Promise<'accepted' | 'refused'> {
  return logInOn(await Session.create(definition.database, as), definition, as, trial);
}

async function connect(
  definition: Located,
  as: Login,
  spares?: SpareConnections,
): Promise<PostgresConnection | 'refused'> {
  const { database, username } = definition;
  const key = JSON.stringify([definition.id.replace(/\/.*/s, ''), database, as.username, as.password]);
  const spare = spares?.take(key);
  const session = spare instanceof Session && spare.isAsNew ? spare : await openSession(database, as);
  if (spare instanceof Session && spare !== session) await spare.close();
  if (session === 'refused') return session;
  let closing: Promise<void> | undefined;
  const close = () => (closing ??= spares && session.isAsNew ? spares.offer(key, session) : session.close());

  const fail = (error: unknown) => Promise.reject(statementError(error, definition));
  const inspect = () => readFacts(session, username).catch(fail);
  return {
    close,
    readLimits: (name) => readLimits(session, name).catch(fail),
    hasOpenChange: () => hasOpenChange(session, username).catch(fail),
    connectedReplicas: async () => (await import('./standbys.js')).connectedStandbys(session).catch(fail),
    visitSessions: async (...visit) =>
      (await import('./standbys.js')).visitSessions(session, definition, ...visit).catch(fail),
    describeSessions: async (...list) =>
      (await import('./usage.js')).describeSessions(session, definition, ...list).catch(fail),
    allLogins: async () => (await import('./all-logins.js')).allLogins(session).catch(fail),
    isClonePair: async (...pair) => (await import('./hand-over.js')).isClonePair(session, definition, ...pair),
    handOver: async (what) =>
      (await import('./hand-over.js')).handOver(session, definition, what, (dbname) =>
        openSession({ ...database, dbname }, as),
      ),
    async inspectUser() {
      const facts = await inspect();
      checkUser(facts, definition);
      return facts.userExists;
    },
    async startSession(actor, { mayBeDisabled } = {}) {
      // A server before version 10 would store the SCRAM verifier as if it were the password.
      checkVersion(session.version, 10, 'SCRAM passwords', database);
      if (actor === 'self' && !session.wasAskedForPassword) throw unchecked(username);
      const facts = await inspect();
      checkWritable(facts, definition);
      if (!(mayBeDisabled && facts.userExists)) checkUser(facts, definition);
      if (actor === 'admin')
        checkAdmin({ ...facts, userCanConnect: facts.userCanConnect || facts.userExists }, definition);
      const openAnother = () => openSession(database, as);
      return withPreconnect({ ...sqlSession({ session, definition, facts, actor, openAnother }), close }, definition);
    },
  };
}

function withPreconnect(change: SqlSession, definition: Located): SqlSession {
  let waiting: Session | undefined;
  const anew = (as: Login, trial?: LoginTrial) => login(definition, as, trial);
  return {
    ...change,
    close: () => change.close().then(() => waiting?.close()),
    async preconnect(as) {
      const session = (waiting = await Session.create(definition.database, as));
      // The held connection may have been lost while it waited, so after an error the login is tried on a new one.
      const held: typeof anew = (_, trial) => logInOn(session, definition, as, trial).catch(() => anew(as, trial));
      return session.hold().then(
        () => held,
        () => anew,
      );
    },
  };
}
