import type { TlsSettings } from '../../shared/schema/definition.js';
import { certificates, host, NO_KEY_IN_STACK } from '../../shared/schema/fields.js';
import { checkProp, Misuse } from '../private/validate.js';

export interface VerifyOptions {
  /**
   * The CA certificates to trust, as PEM text.
   * @default - the RDS CAs and the public roots
   */
  readonly ca?: string;
  /**
   * The name to expect in the server's certificate. Set it if the host is an alias that the certificate does not list.
   * @default - the host
   */
  readonly serverName?: string;
}

/** How the worker's connections to a database are protected. */
export class Tls {
  /** Requires TLS, and verifies the certificate's chain and name. If that fails, the connection fails. */
  static verifyFull(options: VerifyOptions = {}): Tls {
    // The type has neither key, but JavaScript can pass them.
    const { ca, serverName, cert, key } = options as VerifyOptions & { cert?: unknown; key?: unknown };
    if ((cert ?? key) !== undefined)
      throw new Misuse(undefined, `Tls.verifyFull takes no cert or key: ${NO_KEY_IN_STACK}. Use a config with store.`);
    checkProp(undefined, 'Tls.verifyFull: ca', ca, certificates);
    checkProp(undefined, 'Tls.verifyFull: serverName', serverName, host);
    return new Tls({ mode: 'verify-full', ca, serverName });
  }

  /** Connects without encryption. */
  static disable(): Tls {
    return new Tls({ mode: 'disable' });
  }

  private constructor(readonly settings: TlsSettings) {}
}
