/** Logs in to PostgreSQL, either to verify a password or to open a connection to work on. */
import pg from 'pg';
import type { Login, LoginOptions } from '../../core/index.js';
import type { Located } from '../../schema/definition.js';
import { KeyturnError } from '../../schema/errors.js';
import { certificateDoubt, certificateRefusal } from './certificate-name.js';
import {
  checkVersion,
  INVALID_PASSWORD,
  loginError,
  said,
  shownName,
  sqlState,
  TOO_MANY_CONNECTIONS,
} from './errors.js';
import { checkRoleSetting } from './releases.js';
import { Session } from './session.js';

const { escapeIdentifier: name, escapeLiteral: literal } = pg;

/**
 * The server routines that report an error when a role's `local_preload_libraries` names a library that cannot or may
 * not be loaded.
 */
const LIBRARY_ROUTINES = ['internal_load_library', 'check_restricted_library_name', 'incompatible_module_error'];

export interface Limits {
  readonly ofRole: number | null;
  readonly ofDatabase: number | null;
}

export interface LoginTrial extends LoginOptions {
  /** Asks the admin for the connection limits that apply to this login. */
  readonly readLimits?: (() => Promise<Limits | undefined>) | undefined;
}

export async function logInOn(
  session: Session,
  { database, username }: Located,
  as: Login,
  trial: LoginTrial = {},
): Promise<'accepted' | 'refused'> {
  try {
    await session.connect();
    if (as.username !== username) await checkActsAs(session, as.username, username);
  } catch (error) {
    if (error instanceof KeyturnError) throw error;
    if (sqlState(error) === INVALID_PASSWORD) {
      const cause = certificateRefusal(session, database, as) ?? certificateDoubt(session, database, as);
      if (cause) throw cause;
      return 'refused';
    }
    // The user itself can cause either of these errors, by filling its connection limit or by a setting on its role.
    // The server raises both after it has accepted the password, so they must not block a change of password.
    const [isFull, lacksLibrary] = [sqlState(error) === TOO_MANY_CONNECTIONS, isLibraryError(error)];
    if (!session.wasAuthenticated || !(isFull || lacksLibrary)) throw loginError(error, database, as.username);
    if (trial.mustGetIn && lacksLibrary) throw libraryError(error, as.username);
    if (trial.mustGetIn)
      checkMerelyFull(error, await trial.readLimits?.().catch(() => undefined), database, as.username);
  } finally {
    await session.close();
  }
  if (!session.wasAskedForPassword) throw unchecked(as.username);
  return 'accepted';
}

export async function openSession(database: Located['database'], as: Login): Promise<Session | 'refused'> {
  const session = await Session.create(database, as);
  try {
    await session.connect();
    checkVersion(session.version, 9.6, 'the time-outs that make a change safe', database);
    return session;
  } catch (error) {
    await session.close();
    if (sqlState(error) === INVALID_PASSWORD) {
      const cause = certificateRefusal(session, database, as);
      if (cause) throw cause;
      return 'refused';
    }
    throw error instanceof KeyturnError ? error : loginError(error, database, as.username);
  }
}

export async function readLimits(session: Session, login: string): Promise<Limits | undefined> {
  const [limits] = await session.select<Limits>(`
    SELECT (SELECT rolconnlimit FROM pg_roles WHERE rolname = ${literal(login)}) AS "ofRole",
      (SELECT datconnlimit FROM pg_database WHERE datname = current_database()) AS "ofDatabase"`);
  return limits;
}

export function unchecked(username: string): KeyturnError {
  return new KeyturnError(
    'password-unchecked',
    `The server lets "${username}" in without asking for a password, so no password can be verified. Use ` +
      'scram-sha-256 for this user in pg_hba.conf. In place of the method cert, add clientcert=verify-ca to that.',
  );
}

/**
 * Throws unless the alias acts as the user. An alias whose membership was revoked still logs in, with only a warning,
 * but has none of the user's rights.
 */
async function checkActsAs(session: Session, alias: string, username: string): Promise<void> {
  const isMember = `pg_catalog.pg_has_role(session_user, pg_catalog.to_regrole(${literal(name(username))}), 'MEMBER')`;
  if (await session.holds(`current_user <> session_user AND ${isMember}`)) return;
  checkRoleSetting(session.version);
  throw new KeyturnError(
    'login-denied',
    `The login "${alias}" no longer acts as "${username}". Rotate or reset it, which mends that.`,
  );
}

/**
 * Throws unless the connection limit is merely full. The server gives the same error for a limit of 0, which shuts the
 * user out, so the limits that the admin read from the catalog are needed to tell the two apart.
 */
function checkMerelyFull(
  error: unknown,
  limits: Limits | undefined,
  database: Located['database'],
  login: string,
): void {
  const shutOut = `The password of "${login}" is right, but it cannot connect`;
  if (!limits) {
    throw new KeyturnError(
      'database-busy',
      `${shutOut}: ${said(error)}. No admin could look whether the limit is merely full. If this lasts, raise the ` +
        'CONNECTION LIMIT of the role or the database, or max_connections.',
    );
  }
  if (limits.ofRole === 0) {
    throw new KeyturnError(
      'user-disabled',
      `${shutOut}: the role has CONNECTION LIMIT 0. To undo that, run: ALTER ROLE ${name(login)} CONNECTION LIMIT -1;`,
    );
  }
  if (limits.ofDatabase === 0) {
    const cure = `ALTER DATABASE ${shownName(database.dbname ?? login)} CONNECTION LIMIT -1`;
    throw new KeyturnError(
      'login-denied',
      `${shutOut}: the database has CONNECTION LIMIT 0. To undo that, run: ${cure};`,
    );
  }
}

function isLibraryError(error: unknown): boolean {
  return error instanceof pg.DatabaseError && LIBRARY_ROUTINES.includes(error.routine ?? '');
}

function libraryError(error: unknown, login: string): KeyturnError {
  return new KeyturnError(
    'login-denied',
    `The password of "${login}" is right, but its session cannot start: ${said(error)}. Correct ` +
      'local_preload_libraries or session_preload_libraries, on the role, the database or the server.',
  );
}
