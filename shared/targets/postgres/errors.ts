/** Turns the driver's errors into causes and remedies, by SQLSTATE. */
import pg from 'pg';
import { clientCertificateOf } from '../../schema/client-certificate.js';
import type { Located } from '../../schema/definition.js';
import { KeyturnError, messageOf } from '../../schema/errors.js';
import { quote } from '../../schema/outside-text.js';
import { GIVE_CERTIFICATE, loginFailure } from '../login-failure.js';
import { networkError } from '../network-error.js';
import { noTls, readOnly } from '../refusals.js';

export const INVALID_PASSWORD = '28P01';
export const TOO_MANY_CONNECTIONS = '53300';
export const NOT_ALLOWED = '42501';
export const NOT_ADMITTED = '28000';
export const IDLE_TOO_LONG = '25P03';

/** A lock time-out, a statement time-out, a deadlock, a serialization failure, and a row that another has just added. */
const CONFLICTS = ['55P03', '57014', '40P01', '40001', '23505'];
/**
 * Conditions that usually pass: no free connection or memory, an object in use, a restart, and a session or transaction
 * that timed out.
 */
const PASSING = [TOO_MANY_CONNECTIONS, '53200', '55006', '57P01', '57P02', '57P03', '57P05', IDLE_TOO_LONG, '25P04'];

export function sqlState(error: unknown): string | undefined {
  return error instanceof pg.DatabaseError ? error.code : undefined;
}

/** Whether another transaction stood in the way. */
export function isConflict(error: unknown): boolean {
  const state = sqlState(error) ?? '';
  // Two changes to one catalog row give an internal error. Matching its text is safe, as it is never translated.
  return CONFLICTS.includes(state) || (state === 'XX000' && messageOf(error).startsWith('tuple concurrently '));
}

export function loginError(error: unknown, database: Located['database'], username: string): KeyturnError {
  const state = sqlState(error);
  const place = `${database.host}:${database.port}`;
  if (state === undefined) {
    // The driver's error for a server without TLS has no code, so it is recognised by its text.
    if (!messageOf(error).includes('does not support SSL')) return loginFailure(error, database);
    return noTls(database);
  }
  const remedies: Record<string, string> = {
    [NOT_ADMITTED]: admissionRemedy(error, database),
    '3D000': 'Correct dbname.',
    '42501': `Run: GRANT CONNECT ON DATABASE ${pg.escapeIdentifier(database.dbname ?? '')} TO ${pg.escapeIdentifier(username)};`,
  };
  const remedy = remedies[state];
  if (!remedy) return otherError(error, database);
  return new KeyturnError('login-denied', `${place} does not let "${username}" in: ${said(error)}. ${remedy}`);
}

/** A server that answers in another language gets the general remedy. */
function admissionRemedy(error: unknown, { tls }: Located['database']): string {
  if (messageOf(error).startsWith('certificate authentication failed'))
    return 'The method cert of pg_hba.conf checks no password. Use scram-sha-256 with clientcert=verify-ca.';
  if (messageOf(error).includes('requires a valid client certificate') && !clientCertificateOf(tls))
    return GIVE_CERTIFICATE;
  return 'Check that the user has LOGIN, and that pg_hba.conf admits it from the worker, with this TLS setting.';
}

export function statementError(
  error: unknown,
  { database, username }: Pick<Located, 'database' | 'username'>,
): KeyturnError {
  if (error instanceof KeyturnError) return error;
  const state = sqlState(error);
  if (state === undefined) return networkError(error, database);
  if (state === '25006' || state === '0A000') return readOnly(database);
  if (state === NOT_ALLOWED) {
    return new KeyturnError(
      'privilege-missing',
      `The server does not allow the change to "${username}": ${said(error)}. Declare an admin that has CREATEROLE ` +
        'and ADMIN OPTION on the user, and rds_password where password commands are restricted.',
    );
  }
  if (state === '42939' || state === '42602') {
    return new KeyturnError(
      'definition-invalid',
      `The server rejects the name "${username}": ${said(error)}. Choose another.`,
    );
  }
  // Password hooks raise a data exception, an authorization error or, from PL/pgSQL, a plain RAISE.
  if (/^(22|28|P0)/.test(state)) {
    return new KeyturnError(
      'password-rejected',
      `The server's password policy rejected the new password of "${username}": ${said(error)}. The current one ` +
        'still works. Change the password length, or let the policy accept SCRAM verifiers, and rotate again.',
    );
  }
  return otherError(error, database);
}

function otherError(error: unknown, { host, port }: Located['database']): KeyturnError {
  if (!isConflict(error) && !PASSING.includes(sqlState(error) ?? '')) {
    return new KeyturnError(
      'database-error',
      `${host}:${port} answered with an error that Keyturn does not know: ${said(error)}. The server's log may say more.`,
    );
  }
  return new KeyturnError(
    'database-busy',
    `${host}:${port} cannot do it now: ${said(error)}. If that lasts, look for a restart, a full connection limit ` +
      'or an open transaction that has changed the same role.',
  );
}

/** Throws if the server's version is below `oldest`, which is the first version that has `feature`. */
export function checkVersion(
  version: string,
  oldest: number,
  feature: string,
  { host, port }: Located['database'],
): void {
  if (!(Number.parseFloat(version) < oldest)) return;
  throw new KeyturnError(
    'database-unsupported',
    `${host}:${port} is PostgreSQL ${quote(version)}, which lacks ${feature}. Upgrade it: Keyturn supports 13 and later.`,
  );
}

/** Turns a name that came from the server into a SQL identifier that is safe to put in a message. */
export function shownName(identifier: string): string {
  return quote(pg.escapeIdentifier(identifier));
}

/**
 * The server's error, in a form that is safe to show. SCRAM verifiers are removed: a password hook may echo the one
 * that it was given, and a verifier lets its reader test guesses at the password.
 */
export function said(error: unknown): string {
  const message = messageOf(error).replace(/SCRAM-SHA-256\$[\w+/=:$]+/g, '[verifier]');
  return `${quote(message)} (SQLSTATE ${sqlState(error) ?? 'unknown'})`;
}
