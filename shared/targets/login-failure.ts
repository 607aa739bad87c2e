/** Names the cause of a login that failed below the database's own protocol, where a client certificate may be to blame. */
import { clientCertificateOf, type ClientCertificate } from '../schema/client-certificate.js';
import type { TlsSettings } from '../schema/definition.js';
import { KeyturnError, messageOf } from '../schema/errors.js';
import { quote } from '../schema/outside-text.js';
import { networkError } from './network-error.js';

export const GIVE_CERTIFICATE = 'Set tls.cert and tls.key, which need a config with store.';

const [HANDSHAKE_FAILURE, CERTIFICATE_REQUIRED] = [40, 116];
const UNTRUSTED = 'the server does not trust its issuer. If an intermediate CA signed it, add that to tls.cert';

/** What a server's TLS alerts say of a client's certificate, by their numbers in the standard. */
const ALERTS: Record<number, string> = {
  42: 'the server finds it invalid',
  43: 'it is not made for clients. Look at its extended key usage',
  44: 'it has been revoked',
  45: "by the server's clock, it or its issuer has expired. Renew it",
  46: 'the server does not accept it',
  48: UNTRUSTED,
  // The signature does not verify, as when the server trusts another CA of the same name.
  51: UNTRUSTED,
};

/** How the drivers report a server that hung up. */
const HUNG_UP = /ECONNRESET|EPIPE|connection (has ended|terminated unexpectedly|lost|.* closed)/i;

export function loginFailure(error: unknown, place: { host: string; port: number; tls: TlsSettings }): KeyturnError {
  const { host, port, tls } = place;
  const certificate = clientCertificateOf(tls);
  // The number is read from the message, because mysql2 overwrites the error's code.
  const alert = Number(/SSL alert number (\d+)/.exec(messageOf(error))?.[1]);
  if (alert === CERTIFICATE_REQUIRED && !certificate)
    return new KeyturnError('tls-failed', `${host}:${port} requires a client certificate. ${GIVE_CERTIFICATE}`);
  if (certificate && ALERTS[alert]) {
    const cause = datesProblem(certificate) ?? ALERTS[alert];
    return new KeyturnError('tls-failed', `${host}:${port} refuses ${nameOfCertificate(certificate)}: ${cause}.`);
  }

  // MongoDB and TLS 1.2 do not say that a certificate is missing, and any alert can be lost when the server hangs up.
  const failure = networkError(error, place);
  const mayBeCertificate = alert === HANDSHAKE_FAILURE || HUNG_UP.test(messageOf(error));
  if (tls.mode === 'disable' || !mayBeCertificate) return failure;
  return new KeyturnError(failure.code, `${failure.message} ${suspicion(certificate)}`);
}

export function nameOfCertificate({ leaf }: ClientCertificate): string {
  // A certificate that has only alternative names has no subject.
  const subject = (leaf.subject as string | undefined) ?? 'no subject';
  return `the client certificate (${quote(subject.replaceAll('\n', ', '), 200)})`;
}

function suspicion(certificate: ClientCertificate | undefined): string {
  if (!certificate) return 'A server that requires a client certificate (tls.cert and tls.key) also does this.';
  const cause = datesProblem(certificate) ?? 'check that it trusts the issuer';
  return `The server may be refusing ${nameOfCertificate(certificate)}: ${cause}.`;
}

function datesProblem({ leaf: { validFrom, validTo } }: ClientCertificate): string | undefined {
  if (Date.parse(validTo) < Date.now()) return `it expired on ${validTo}. Renew it`;
  return Date.parse(validFrom) > Date.now() ? `it is not valid before ${validFrom}` : undefined;
}
