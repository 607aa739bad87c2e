import * as tls from 'node:tls';
import { clientCertificateOf, type KeyPair } from '../schema/client-certificate.js';
import type { TlsSettings } from '../schema/definition.js';
import { extraCertificates } from '../schema/extra-certificates.js';

const contextOf = cachedBySettings(tls.createSecureContext);

/** Options that verify the chain and the name. Nothing here or in the environment can turn that off. */
export async function tlsOptions(settings: TlsSettings, host: string): Promise<tls.ConnectionOptions | false> {
  if (settings.mode === 'disable') return false;
  const name = settings.serverName ?? host;
  return {
    rejectUnauthorized: true,
    // The driver overwrites `servername` with the host, so the expected name is checked here instead.
    checkServerIdentity: (_, certificate) => tls.checkServerIdentity(name, certificate),
    secureContext: await contextOf(settings),
  };
}

/**
 * Returns a function that builds something from the CAs and the client certificate of its settings, once for each
 * combination of the two. Parsing the certificates takes longer than a login.
 */
export function cachedBySettings<Built>(
  build: (pem: { ca: string | string[] } & Partial<KeyPair>) => Built,
): (settings: TlsSettings) => Promise<Built> {
  const cache = new Map<string, Promise<Built>>();
  return (settings) => {
    const pair = clientCertificateOf(settings)?.pem();
    const id = JSON.stringify([settings.ca, pair?.cert]);
    const built =
      cache.get(id) ?? Promise.resolve(settings.ca ?? trustedByDefault()).then((ca) => build({ ca, ...pair }));
    cache.set(id, built);
    return built;
  };
}

/**
 * The CAs to trust if the definition names none: the RDS CAs and the public roots, which RDS Proxy uses. Passing any CA
 * to Node replaces its built-in list, so that list is included here.
 */
export async function trustedByDefault(): Promise<string[]> {
  const { default: rds } = await import('aws-ssl-profiles');
  return [...rds.ca, ...tls.rootCertificates, ...extraCertificates()];
}
