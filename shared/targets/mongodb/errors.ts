/** Turns the driver's errors into ours. */
import { MongoCompatibilityError, MongoServerError, MongoWriteConcernError } from 'mongodb';
import type { Address } from '../../core/index.js';
import type { TlsSettings } from '../../schema/definition.js';
import { KeyturnError, messageOf, type FailureCode } from '../../schema/errors.js';
import { joinHost } from '../../schema/host.js';
import { quote } from '../../schema/outside-text.js';
import { loginFailure } from '../login-failure.js';
import { networkError } from '../network-error.js';

/** The server gives this for a wrong password, an unknown user and an address that is shut out alike. */
export const AUTHENTICATION_FAILED = 18;
/** The user has no mechanism that the server allows. */
export const MECHANISM_UNAVAILABLE = 334;
const WRITE_CONCERN_FAILED = 64;

interface Meaning {
  readonly numbers: readonly number[];
  readonly code: FailureCode;
  readonly advice: string;
  /** Set if the server gives these errors only before it has written anything. */
  readonly isBeforeWriting?: true;
}

const MEANINGS: readonly Meaning[] = [
  { numbers: [13], code: 'privilege-missing', advice: 'Grant the privilege for that command.', isBeforeWriting: true },
  { numbers: [11], code: 'user-missing', advice: 'Someone has dropped the user.', isBeforeWriting: true },
  { numbers: [31], code: 'role-missing', advice: 'Someone has dropped the role.', isBeforeWriting: true },
  { numbers: [2, 51_003], code: 'database-error', advice: '', isBeforeWriting: true },
  {
    numbers: [50_692],
    code: 'password-rejected',
    advice: 'SCRAM-SHA-256 forbids some characters in a password.',
    isBeforeWriting: true,
  },
  {
    // 303 is DocumentDB's "feature not supported".
    numbers: [59, 115, 303],
    code: 'database-unsupported',
    advice: 'This server lacks a feature of MongoDB that Keyturn needs for that.',
    isBeforeWriting: true,
  },
  {
    numbers: [24, 46, 50, 262],
    code: 'database-busy',
    advice: 'Look for a lock that it waits for, such as fsyncLock.',
  },
  {
    numbers: [91, 189, 10_107, 11_600, 11_602, 13_435, 13_436],
    code: 'database-read-only',
    advice: 'The primary has stepped down or is shutting down. The next attempt looks for the new one.',
  },
  {
    numbers: [WRITE_CONCERN_FAILED, 100],
    code: 'password-pending',
    advice: 'The primary has the change, and a majority of the replica set does not yet. Look at the other members.',
  },
];

/** A command that failed, with what a caller needs to know besides the message. */
class CommandError extends KeyturnError {
  /** `unconfirmed` means that the primary has made the write, and has stopped waiting for a majority. */
  readonly effect: 'none' | 'unconfirmed' | 'unknown';

  constructor(error: MongoServerError, command: string, { host, port }: Address) {
    const meaning = MEANINGS.find(({ numbers }) => numbers.includes(Number(error.code)));
    const answer = `${joinHost(host, port)} answered ${command} with error ${error.code} (${quote(error.message)}).`;
    super(meaning?.code ?? 'database-error', `${answer} ${meaning?.advice ?? ''}`.trim());
    if (error instanceof MongoWriteConcernError)
      this.effect = error.code === WRITE_CONCERN_FAILED && error.result.ok === 1 ? 'unconfirmed' : 'unknown';
    else this.effect = meaning?.isBeforeWriting ? 'none' : 'unknown';
  }
}

export function effectOf(error: unknown): CommandError['effect'] {
  return error instanceof CommandError ? error.effect : 'unknown';
}

/** `tls` is given for a login, which may have failed on the client certificate. */
export function translate(error: unknown, command: string, address: Address, tls?: TlsSettings): KeyturnError {
  if (error instanceof MongoServerError) return new CommandError(error, command, address);
  if (error instanceof MongoCompatibilityError)
    return new KeyturnError('database-unsupported', `Keyturn cannot work with this server: ${quote(error.message)}.`);
  // The driver wraps every error of a socket. A bare one comes from preparing the password for SCRAM-SHA-256.
  if (error instanceof Error && error.constructor === Error && !('code' in error)) {
    const detail = quote(messageOf(error));
    return new KeyturnError('login-denied', `MongoDB allows no such password (${detail}). Store another, or reset it.`);
  }
  const failure = tls ? loginFailure(rootOf(error), { ...address, tls }) : networkError(rootOf(error), address);
  // A server without TLS hangs up on a client that starts with it, and says nothing.
  if (!messageOf(rootOf(error)).includes('before secure TLS')) return failure;
  return new KeyturnError(failure.code, `${failure.message} If the server has no TLS, set tls: disable.`);
}

export function userMissing(username: string, source: string, { host, port }: Address): KeyturnError {
  return new KeyturnError(
    'user-missing',
    `${joinHost(host, port)} has no user "${username}" in the database "${source}". If it is in another, set authSource. ` +
      'Otherwise correct the name (case matters), or set create: true.',
  );
}

function rootOf(error: unknown): unknown {
  return error instanceof Error && error.cause instanceof Error ? rootOf(error.cause) : error;
}
