/** Turns the driver's errors into causes and remedies, by the server's error number. */
import type { Located } from '../../schema/definition.js';
import { KeyturnError, messageOf } from '../../schema/errors.js';
import { quote } from '../../schema/outside-text.js';
import { loginFailure } from '../login-failure.js';
import { networkError } from '../network-error.js';
import { noTls, readOnly } from '../refusals.js';

export const ACCESS_DENIED = 1045;
export const NOT_SUPPORTED = 1235;
export const SOME_ACCOUNTS_FAILED = 1396;

/** The server applies these limits after it has checked the password. */
const OVER_SERVER_LIMIT_PER_USER = 1203;
const OVER_ACCOUNT_LIMIT = 1226;
const LOCKED = [3118, 4151];
const LOCKED_BY_FAILED_LOGINS = [3955, 3957, 4150];
const PLUGIN_NOT_LOADED = 1524;
const NOT_ADMITTED = [1129, 1130, 1251, 1524, 1698];
const PASSWORD_EXPIRED = [1820, 1862];
const NOT_ALLOWED = [1044, 1095, 1142, 1143, 1227, 1370];
const POLICY = [1819, 3638, 3892];
const TLS_REQUIRED = 3159;
const OPTION_PREVENTS = 1290;
const READ_ONLY = [1792, 1836];
const NAME_TOO_LONG = 1470;
const LOCK_WAIT_TIMEOUT = 1205;
const SYNTAX_ERROR = 1064;
/** The server refuses a RETAIN or REPLACE clause for this account. */
const CLAUSE_REFUSED = [3878, 3891, 3893, 3894, 3895];
/** A wait for a lock timed out. MariaDB's ALTER USER reports that as a statement timeout (1969) instead. */
const BLOCKED = [LOCK_WAIT_TIMEOUT, 1969];
/** A deadlock, KILL QUERY, and MySQL's time limit of a statement. */
const INTERRUPTED = [1213, 1317, 3024];
/** No connection or thread is free, the server is stopping or offline, or it has ended this session. */
const UNAVAILABLE = [1040, 1053, 1135, 1927, 3032, 3168, 3169, 4031];
const BUSY = [...BLOCKED, ...INTERRUPTED, ...UNAVAILABLE, OVER_SERVER_LIMIT_PER_USER, OVER_ACCOUNT_LIMIT];
/** The server turns these down before it changes anything. */
const TURNED_DOWN = [
  ...[...NOT_ALLOWED, ...POLICY, ...PASSWORD_EXPIRED, ...READ_ONLY, ...CLAUSE_REFUSED],
  ...[OPTION_PREVENTS, NAME_TOO_LONG, SYNTAX_ERROR, PLUGIN_NOT_LOADED, OVER_ACCOUNT_LIMIT],
];

/**
 * A limit that stopped a login whose password was right. `full`: other sessions use up the allowed connections.
 * `closed`: the limit allows no connection at all. `hourly`: a quota per hour is used up.
 */
export interface ReachedLimit {
  readonly name: string;
  readonly kind: 'full' | 'closed' | 'hourly' | 'unknown';
}

/** Undefined for an error that did not come from the server. */
export function errorNumber(error: unknown): number | undefined {
  const { errno, sqlMessage } = error as { errno?: number; sqlMessage?: string };
  return sqlMessage === undefined ? undefined : errno;
}

export function isBlocked(error: unknown): boolean {
  return BLOCKED.includes(errorNumber(error) ?? 0);
}

export function isDenied(error: unknown): boolean {
  return NOT_ALLOWED.includes(errorNumber(error) ?? 0);
}

/**
 * What effect a statement had, given the error number that it failed with. `stopped` means that it will do nothing
 * more, but may have changed some accounts: MariaDB changes them one by one, and an interruption may come after the
 * commit.
 */
export function effectOf(number: number | undefined, isMariaDb: boolean): 'none' | 'stopped' | 'unknown' {
  if (number === undefined) return 'unknown';
  if (TURNED_DOWN.includes(number)) return 'none';
  if (number === SOME_ACCOUNTS_FAILED || number === LOCK_WAIT_TIMEOUT) return isMariaDb ? 'stopped' : 'none';
  return [...BLOCKED, ...INTERRUPTED].includes(number) ? 'stopped' : 'unknown';
}

/**
 * The limit that this login error reports, if any. `perUser` is the server-wide max_user_connections, if the admin has
 * read it. For a limit on the account itself, the value is taken from the error's message.
 */
export function accountLimitIn(error: unknown, perUser: number | undefined): ReachedLimit | undefined {
  const number = errorNumber(error);
  const connections = (most: number | undefined): ReachedLimit => ({
    name: 'max_user_connections',
    kind: most === undefined ? 'unknown' : most > 0 ? 'full' : 'closed',
  });
  if (number === OVER_SERVER_LIMIT_PER_USER) return connections(perUser);
  if (number !== OVER_ACCOUNT_LIMIT) return undefined;
  // The limit's name and its value end the message in every language.
  const [, name, value] = /^.*(max_[a-z_]+)\D*?(-?\d+)\D*$/s.exec(messageOf(error)) ?? [];
  if (name === undefined) return { name: 'resource', kind: 'unknown' };
  if (name === 'max_user_connections') return connections(Number(value));
  return { name: name === 'max_questions' ? 'max_queries_per_hour' : name, kind: 'hourly' };
}

export function limitError(
  error: unknown,
  { name, kind }: ReachedLimit,
  { host, port }: Located['database'],
  username: string,
): KeyturnError {
  const cause = `${host}:${port} takes the password of "${username}", and then does not let it in: ${said(error)}.`;
  const remedy = `Raise its ${name.toUpperCase()} limit`;
  if (kind === 'closed') return new KeyturnError('login-denied', `${cause} ${remedy}, which allows no connection.`);
  return new KeyturnError(
    'database-busy',
    `${cause} ${remedy}, or ${kind === 'hourly' ? 'wait for the hour to end' : 'close some of its sessions'}.`,
  );
}

export function loginError(error: unknown, database: Located['database'], username: string): KeyturnError {
  if (error instanceof KeyturnError) return error;
  const number = errorNumber(error);
  const place = `${database.host}:${database.port}`;
  if (number === undefined) return connectionError(error, database, username);
  const turnedAway = `${place} does not let "${username}" in: ${said(error)}.`;
  if (LOCKED.includes(number))
    return new KeyturnError(
      'user-disabled',
      `${turnedAway} Keyturn leaves it so; ALTER USER ... ACCOUNT UNLOCK undoes it.`,
    );
  if (LOCKED_BY_FAILED_LOGINS.includes(number))
    return new KeyturnError(
      'user-disabled',
      `${turnedAway} Stop whatever sends a wrong password. Then "keyturn reset", through an admin, lifts the lock, ` +
        'as does ALTER USER ... ACCOUNT UNLOCK.',
    );
  if (PASSWORD_EXPIRED.includes(number))
    return new KeyturnError(
      'login-denied',
      `${turnedAway} Rotate it through an admin, and more often than passwords expire.`,
    );
  if (NOT_ADMITTED.includes(number))
    return new KeyturnError(
      'login-denied',
      `${turnedAway} It must exist, with a password and an account whose host matches the worker.`,
    );
  if (number === TLS_REQUIRED) return new KeyturnError('tls-failed', `${turnedAway} Remove tls: disable.`);
  return otherError(error, database);
}

export function statementError(
  error: unknown,
  { database, username }: Pick<Located, 'database' | 'username'>,
): KeyturnError {
  if (error instanceof KeyturnError) return error;
  const number = errorNumber(error);
  if (number === undefined) return networkError(quoted(error), database);
  if (NOT_ALLOWED.includes(number)) {
    return new KeyturnError(
      'privilege-missing',
      `The server does not allow the change to "${username}": ${said(error)}. Declare an admin that has CREATE USER ` +
        'and SELECT on mysql.*; to end sessions it also needs PROCESS and CONNECTION_ADMIN.',
    );
  }
  // MariaDB uses one error number both for a read-only server and for a policy that refuses a hashed password.
  if (POLICY.includes(number) || (number === OPTION_PREVENTS && messageOf(error).includes('strict-password'))) {
    return new KeyturnError(
      'password-rejected',
      `The server's password policy rejected the new password of "${username}": ${said(error)}. The current one still ` +
        'works. Change the password length or the policy, and rotate again. MariaDB is sent a hash, and so needs ' +
        'strict_password_validation off.',
    );
  }
  if (READ_ONLY.includes(number) || (number === OPTION_PREVENTS && /read.only/.test(messageOf(error))))
    return readOnly(database);
  if (number === PLUGIN_NOT_LOADED)
    return new KeyturnError(
      'login-denied',
      `An account of "${username}" cannot be changed: ${said(error)}. Drop it, or move it to caching_sha2_password.`,
    );
  if (number === NAME_TOO_LONG)
    return new KeyturnError(
      'definition-invalid',
      `The server rejects the name "${username}": ${said(error)}. Choose a shorter one.`,
    );
  return PASSWORD_EXPIRED.includes(number) ? loginError(error, database, username) : otherError(error, database);
}

function connectionError(error: unknown, database: Located['database'], username: string): KeyturnError {
  const { code = '' } = error as { code?: string };
  if (code === 'HANDSHAKE_NO_SSL_SUPPORT') return noTls(database);
  if (code.startsWith('AUTH_SWITCH') || code.includes('CLEAR_PASSWORD')) {
    return new KeyturnError(
      'login-denied',
      `"${username}" logs in by a method that Keyturn lacks (${quote(messageOf(error))}). Give it a plain password.`,
    );
  }
  if (code !== 'HANDSHAKE_SSL_ERROR') return loginFailure(quoted(error), database);
  // The driver overwrites the code of Node's TLS error, so the code is worked out again from the rest of the error.
  const isName = error instanceof Error && 'cert' in error;
  const cause = isName
    ? 'ERR_TLS_CERT_ALTNAME_INVALID'
    : /certificate/i.test(messageOf(error))
      ? 'CERT_UNTRUSTED'
      : 'ECONNRESET';
  return loginFailure(quoted(error, cause), database);
}

/** The message goes through `quote`, because the driver's message can hold whatever the other end sent. */
function quoted(error: unknown, code = (error as { code?: string }).code): Error {
  return Object.assign(new Error(quote(messageOf(error))), { code });
}

function otherError(error: unknown, { host, port }: Located['database']): KeyturnError {
  if (isBlocked(error))
    return new KeyturnError('database-busy', `${host}:${port} waited too long for a lock: ${said(error)}.`);
  if (BUSY.includes(errorNumber(error) ?? 0))
    return new KeyturnError(
      'database-busy',
      `${host}:${port} cannot do it now: ${said(error)}. If that lasts, look for a restart, a full connection limit or a lock.`,
    );
  return new KeyturnError(
    'database-error',
    `${host}:${port} answered with an error that Keyturn does not know: ${said(error)}. The server's log may say more.`,
  );
}

/**
 * The server's error, in a form that is safe to show. The text of a syntax error is left out, because it quotes part of
 * the statement, which may be part of the password.
 */
export function said(error: unknown): string {
  const number = errorNumber(error);
  return `${number === SYNTAX_ERROR ? 'a syntax error' : quote(messageOf(error))} (error ${number})`;
}
