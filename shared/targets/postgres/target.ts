import pg from 'pg';
import type { AcceptingChange, Target } from '../../core/ports.js';
import type { Located } from '../../schema/definition.js';
import { hasCode, KeyturnError } from '../../schema/errors.js';
import type { AdminLogin, Login } from '../admin-login.js';
import { INVALID_PASSWORD, loginError, sqlState, statementError, TOO_MANY_CONNECTIONS } from './errors.js';
import { checkAdmin, checkUser, checkWritable, readFacts, type Facts } from './preflight.js';
import { scramVerifier } from './scram.js';
import { Session } from './session.js';

/** A PostgreSQL role, changed in place. */
export function postgresTarget(definition: Located, admin: AdminLogin | undefined): Target {
  const { engine, host, port, dbname } = definition.database;
  return {
    account: `${definition.username} at ${host.toLowerCase().replace(/\.$/, '')}:${port}`,
    username: definition.username,
    coordinates: { engine, host, port, dbname },
    hasAdmin: admin !== undefined,
    login: (password) => login(definition, password),
    explainRefusal: () => (admin ? explainRefusal(definition, admin) : Promise.resolve('password')),
    open: (ownPassword) => open(definition, admin, ownPassword ?? ''),
  };
}

async function login({ database, username }: Located, password: string): Promise<'accepted' | 'refused'> {
  const session = await Session.create(database, { username, password });
  try {
    await session.connect();
  } catch (error) {
    if (sqlState(error) === INVALID_PASSWORD) return 'refused';
    // A user whose pool fills its connection limit has still proved its password, and that pool needs the new one.
    const proved = sqlState(error) === TOO_MANY_CONNECTIONS && session.wasAuthenticated;
    if (!proved) throw loginError(error, database, username);
  } finally {
    await session.close();
  }
  if (!session.wasAskedForPassword) throw unchecked(username);
  return 'accepted';
}

async function explainRefusal(definition: Located, admin: AdminLogin): Promise<'password' | 'user-missing'> {
  let session: Session | undefined;
  try {
    session = await admin.connect((adminLogin) => connect(definition, adminLogin));
    const facts = await factsOf(session, definition);
    checkUser(facts, definition);
    return facts.userExists ? 'password' : 'user-missing';
  } catch (error) {
    // An admin that is locked out too does not make the user's refusal any less definite.
    if (hasCode(error, 'admin-refused')) return 'password';
    throw error;
  } finally {
    await session?.close();
  }
}

async function open(definition: Located, admin: AdminLogin | undefined, password: string) {
  const session = admin
    ? await admin.connect((adminLogin) => connect(definition, adminLogin))
    : await connect(definition, { username: definition.username, password });
  if (session === 'refused') return session;
  try {
    if (!admin && !session.wasAskedForPassword) throw unchecked(definition.username);
    const facts = await factsOf(session, definition);
    checkWritable(facts, definition);
    checkUser(facts, definition);
    if (admin) checkAdmin(facts, definition);
    return changeThrough(session, definition, facts);
  } catch (error) {
    admin?.forget();
    await session.close();
    throw error;
  }
}

function changeThrough(session: Session, definition: Located, facts: Facts): AcceptingChange {
  const role = pg.escapeIdentifier(definition.username);
  const grant = `GRANT CONNECT ON DATABASE ${pg.escapeIdentifier(definition.database.dbname)} TO ${role}`;
  let exists = facts.userExists;
  return {
    kind: 'accepts',
    close: () => session.close(),
    async apply(password) {
      const clause = `PASSWORD ${pg.escapeLiteral(await scramVerifier(password))}`;
      const create = [`CREATE ROLE ${role} LOGIN ${clause}`, ...(facts.userCanConnect ? [] : [grant])].join('; ');
      try {
        await session.begin(exists ? `ALTER ROLE ${role} ${clause}` : create);
      } catch (error) {
        return { unapplied: statementError(error, definition) };
      }
      await session.commit().catch((error: unknown) => Promise.reject(statementError(error, definition)));
      exists = true;
      return 'applied';
    },
  };
}

async function connect({ database }: Located, as: Login): Promise<Session | 'refused'> {
  const session = await Session.create(database, as);
  try {
    await session.connect();
    return session;
  } catch (error) {
    await session.close();
    if (sqlState(error) === INVALID_PASSWORD) return 'refused';
    throw loginError(error, database, as.username);
  }
}

async function factsOf(session: Session, definition: Located): Promise<Facts> {
  try {
    return await readFacts(session, definition.username);
  } catch (error) {
    throw error instanceof KeyturnError ? error : statementError(error, definition);
  }
}

function unchecked(username: string): KeyturnError {
  return new KeyturnError(
    'password-unchecked',
    `The server lets "${username}" in without asking for a password, so no password can be verified. Use ` +
      'scram-sha-256 for this user in pg_hba.conf.',
  );
}
