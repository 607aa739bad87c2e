import { rootCertificates } from 'node:tls';
import rds from 'aws-ssl-profiles';
import type { KeyPair } from '../shared/schema/client-certificate.js';
import { extraCertificates } from '../shared/schema/extra-certificates.js';
import type { DatabaseCredential } from './credential.js';

/**
 * Returns a function that gives a driver's TLS options for a credential, or false for no TLS. It trusts the CAs that
 * the credential names, or else what the worker trusts: the RDS CAs, the public roots, which sign RDS Proxy's
 * certificates, and this machine's own. The options are kept, because parsing CAs takes longer than a login.
 */
export function tlsOptionsBy<Options>(
  build: (pem: { ca: string | string[] } & Partial<KeyPair>) => Options,
  own: KeyPair | undefined,
): (credential: DatabaseCredential | undefined) => Options | false {
  let last: { ca: string | undefined; cert: string | undefined; options: Options } | undefined;
  return (credential) => {
    if (credential?.tls === false) return false;
    const { ca, cert, key } = { ...credential?.tls, ...own };
    if (!last || last.ca !== ca || last.cert !== cert)
      last = {
        ca,
        cert,
        options: build({ ca: ca ?? [...rds.ca, ...rootCertificates, ...extraCertificates()], cert, key }),
      };
    return last.options;
  };
}
