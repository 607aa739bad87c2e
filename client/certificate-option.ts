import { parseKeyPair, type KeyPair } from '../shared/schema/client-certificate.js';

export interface CertificateOption {
  /**
   * The certificate to present to a server that requires one, and its private key, as PEM. The server is verified as
   * usual. If you set `ssl`, give them there instead.
   */
  readonly clientCertificate?: { readonly cert: string | Uint8Array; readonly key: string | Uint8Array };
}

/**
 * Takes `clientCertificate` out of a pool's config, so that the driver never holds it among its printable options. A
 * wrong pair throws here, and not later from inside the driver.
 */
export function takeCertificate<Config extends { ssl?: unknown }>({
  clientCertificate,
  ...config
}: Config & CertificateOption): { config: Omit<Config, 'clientCertificate'>; pair: KeyPair | undefined } {
  if (!clientCertificate) return { config, pair: undefined };
  if ((config as { ssl?: unknown }).ssl !== undefined)
    throw new TypeError('clientCertificate has no effect together with ssl; put cert and key in ssl.');
  const textOf = (pem: string | Uint8Array = '') => Buffer.from(pem).toString();
  const parsed = parseKeyPair({ cert: textOf(clientCertificate.cert), key: textOf(clientCertificate.key) });
  if ('problem' in parsed) throw new TypeError(`clientCertificate.${parsed.part} ${parsed.problem}.`);
  return { config, pair: parsed.pair };
}
