/**
 * With `clientcert=verify-full`, the server checks the password and then the name in the client's certificate. It
 * reports a wrong name as a wrong password. These functions tell the two apart after such a refusal.
 */
import type { Login } from '../../core/index.js';
import { clientCertificateOf } from '../../schema/client-certificate.js';
import type { Located } from '../../schema/definition.js';
import { KeyturnError } from '../../schema/errors.js';
import { nameOfCertificate } from '../login-failure.js';
import type { Session } from './session.js';

const REMEDY =
  'With clientcert=verify-full in pg_hba.conf, a certificate must be named as the login, and Keyturn has one for the ' +
  'admin, the users and the logins of overlap. Use clientcert=verify-ca for its connections.';

/** The error to report if the password was right, which the server shows by finishing the SCRAM exchange. */
export function certificateRefusal(
  { scram }: Session,
  { host, port, tls }: Located['database'],
  { username }: Login,
): KeyturnError | undefined {
  const certificate = clientCertificateOf(tls);
  if (!certificate || scram !== 'finished') return undefined;
  return new KeyturnError(
    'login-denied',
    `${host}:${port} takes the password of "${username}", and then refuses ${nameOfCertificate(certificate)}. ${REMEDY}`,
  );
}

/** The error to report if either may be wrong. An MD5 or plain-text exchange does not show which. */
export function certificateDoubt(
  { scram }: Session,
  { host, port, tls }: Located['database'],
  { username }: Login,
): KeyturnError | undefined {
  const certificate = clientCertificateOf(tls);
  if (!certificate || scram !== 'unused') return undefined;
  if ((certificate.leaf.subject as string | undefined)?.split('\n').includes(`CN=${username}`)) return undefined;
  return new KeyturnError(
    'login-denied',
    `${host}:${port} refuses either the password of "${username}" or ${nameOfCertificate(certificate)}. Without ` +
      `scram-sha-256 it does not show which. ${REMEDY}`,
  );
}
