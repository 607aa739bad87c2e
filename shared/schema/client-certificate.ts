/** The certificate that Keyturn presents to a database, and its private key. */
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { createSecureContext } from 'node:tls';
import { messageOf } from './errors.js';

/**
 * Where a definition's `tls` keeps its client certificate. JSON and `structuredClone` leave out a symbol, so neither the
 * key nor its path reaches a store or a digest, and a renewal changes no definition. A spread copies it.
 */
export const CLIENT_CERTIFICATE = Symbol('client certificate');

export interface ClientCertificate {
  /** Absolute paths. They are the same if one file holds both. */
  readonly files: { readonly cert: string; readonly key: string };
  /** The first certificate of the chain, which the key belongs to. */
  readonly leaf: X509Certificate;
  /** This is a function so that printing a definition does not print the key. */
  pem(): KeyPair;
}

/** PEM text. `cert` may be a chain. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

/** Which of the two is wrong, and the words that follow its name. They never quote the key. */
export interface PairProblem {
  readonly part: keyof KeyPair;
  readonly problem: string;
}

const CERTIFICATES = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

export function clientCertificateOf(tls: object): ClientCertificate | undefined {
  return (tls as { [CLIENT_CERTIFICATE]?: ClientCertificate })[CLIENT_CERTIFICATE];
}

/** Checks that TLS can use the pair. Either text may hold both parts, and the `cert` that is returned has no key. */
export function parseKeyPair({ cert, key }: KeyPair): { pair: KeyPair; leaf: X509Certificate } | PairProblem {
  const chain = cert.match(CERTIFICATES)?.join('\n');
  const hasKey = (text: string) => text.includes('PRIVATE KEY-----');
  if (!chain && hasKey(cert) && !hasKey(key))
    return { part: 'cert', problem: 'holds a private key and no certificate; cert and key seem to be swapped' };
  if (!chain) return { part: 'cert', problem: 'must hold a certificate in PEM format' };
  if (!hasKey(key)) return { part: 'key', problem: 'must hold a private key in PEM format' };
  if (/BEGIN ENCRYPTED|Proc-Type: 4,ENCRYPTED/.test(key))
    return { part: 'key', problem: 'has a passphrase; write a copy without one, with "openssl pkey -in OLD -out NEW"' };

  let part: keyof KeyPair = 'key';
  try {
    const privateKey = createPrivateKey(key);
    part = 'cert';
    const leaf = new X509Certificate(chain);
    if (!leaf.checkPrivateKey(privateKey))
      return { part: 'key', problem: 'does not match the certificate, which must come first if cert is a chain' };
    const pair = { cert: chain, key };
    // This finds a damaged certificate further up the chain, and a key that is too short for TLS.
    createSecureContext({ ...pair, ca: [] });
    return { pair, leaf };
  } catch (error) {
    return { part, problem: `is damaged, or TLS cannot use it (${messageOf(error)})` };
  }
}
