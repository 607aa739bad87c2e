/**
 * An account's REQUIRE clause. The server refuses a login that does not meet it with the error of a wrong password, so
 * only the admin's view of the account tells the two apart.
 */
import { clientCertificateOf } from '../../schema/client-certificate.js';
import type { Located, TlsSettings } from '../../schema/definition.js';
import { KeyturnError } from '../../schema/errors.js';
import { quote } from '../../schema/outside-text.js';
import { GIVE_CERTIFICATE, nameOfCertificate } from '../login-failure.js';

export interface TlsRequirement {
  /** Empty for none, `ANY` for TLS, `X509` for any trusted certificate, and `SPECIFIED` for the three below. */
  readonly type: string;
  /** Each is empty unless it is required. A name is spelt as in `/O=Shop/CN=app`. */
  readonly subject: string;
  readonly issuer: string;
  readonly cipher: string;
}

interface Account {
  readonly sql: string;
  readonly requirement: TlsRequirement;
}

/** Throws if none of the accounts lets in a connection with these settings, whatever its password. */
export function checkRequirements(accounts: readonly Account[], tls: TlsSettings): void {
  const problems = accounts.map(({ requirement }) => problemWith(requirement, tls));
  if (accounts[0] && !problems.includes(undefined))
    throw new KeyturnError('login-denied', `The account ${quote(accounts[0].sql)} requires ${problems[0]}`);
}

/** The error for a password that matches the account's hash, and was refused all the same. */
export function unmetRequirement({ sql, requirement: { subject, issuer, cipher } }: Account): KeyturnError {
  const clause = Object.entries({ SUBJECT: subject, ISSUER: issuer, CIPHER: cipher })
    .flatMap(([word, value]) => (value ? `${word} '${quote(value)}'` : []))
    .join(' AND ');
  return new KeyturnError(
    'login-denied',
    `The password of ${quote(sql)} is right, but the connection does not meet the account's REQUIRE ${clause || 'X509'}. ` +
      'Correct that clause, or tls.cert and tls.key.',
  );
}

/** The error for a refusal that no admin can look into, if a client certificate may be its cause. */
export function doubtfulRefusal({ database, username }: Located): KeyturnError | undefined {
  const certificate = clientCertificateOf(database.tls);
  if (!certificate) return undefined;
  return new KeyturnError(
    'login-denied',
    `${database.host}:${database.port} refuses "${username}". Either the password is wrong, or ` +
      `${nameOfCertificate(certificate)} does not meet the account's REQUIRE clause. Only an admin can tell which.`,
  );
}

function problemWith({ type, subject, issuer }: TlsRequirement, tls: TlsSettings): string | undefined {
  if (type === '') return undefined;
  if (tls.mode === 'disable') return 'TLS. Remove tls: disable.';
  const certificate = clientCertificateOf(tls);
  if (!certificate)
    return type === 'X509' || subject || issuer ? `a client certificate. ${GIVE_CERTIFICATE}` : undefined;

  for (const [part, required] of [['subject', subject] as const, ['issuer', issuer] as const]) {
    const given = (certificate.leaf[part] as string | undefined) ?? '';
    if (!required || comparable(required) === comparable(given)) continue;
    return (
      `a client certificate with the ${part} "${quote(required)}", and tls.cert has ` +
      `"/${quote(given.replaceAll('\n', '/'))}". Correct the one or the other.`
    );
  }
  return undefined;
}

/**
 * The server and Node spell a name with different separators and escapes, so those are left out, as is all that is not
 * ASCII. Two names that differ only there pass this check, and the login then finds the difference.
 */
function comparable(name: string): string {
  return name.replace(/\\x[0-9A-F]{2}|[^!-~]|[\\/+]/g, '');
}
