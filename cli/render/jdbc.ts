/**
 * A JDBC URL with the login and the TLS settings in it, for the engine's own driver. It names no client certificate,
 * because only the newest releases of PostgreSQL's driver read a key in PEM format, and the other drivers never do.
 */
import type { Engine } from '../../shared/schema/engines/index.js';
import { formatProblem } from '../../shared/schema/file-formats.js';
import { joinHost } from '../../shared/schema/host.js';
import { escapeForUri } from '../../shared/secret-format/value.js';
import { KEY_STORE_PASSWORD } from './key-store.js';
import { cannotHold, oneLine, partsOf, refuseServerName, RenderError, usesTls, type Source } from './source.js';

interface Driver {
  readonly scheme: string;
  readonly plain: Record<string, string>;
  verified(source: Source): Promise<Record<string, string>>;
  escape(text: string, what: string): string;
}

const POSTGRES: Driver = {
  scheme: 'postgresql',
  plain: { sslmode: 'disable' },
  verified: async (source) => ({ sslmode: 'verify-full', sslrootcert: await source.caFile('pem') }),
  escape: escapeForUri,
};

const MYSQL: Driver = {
  scheme: 'mysql',
  // Without TLS, MySQL's default authentication needs the server's public key.
  plain: { sslMode: 'DISABLED', allowPublicKeyRetrieval: 'true' },
  verified: async (source) => ({
    sslMode: 'VERIFY_IDENTITY',
    trustCertificateKeyStoreUrl: `file:${await source.caFile('jks')}`,
    trustCertificateKeyStorePassword: KEY_STORE_PASSWORD,
  }),
  escape: escapeForUri,
};

const MARIADB: Driver = {
  scheme: 'mariadb',
  plain: {},
  // Version 2 of the driver ignores `sslMode`, and would connect in plain text without `useSsl`.
  verified: async (source) => ({ sslMode: 'verify-full', useSsl: 'true', serverSslCert: await source.caFile('pem') }),
  escape(text, what) {
    const mark = what === 'dbname' ? '?' : '&';
    if (text.includes(mark)) throw cannotHold('jdbc', what, `it has a "${mark}", and MariaDB's driver has no escapes`);
    return oneLine('jdbc', what, text);
  },
};

const DRIVERS: Partial<Record<Engine, Driver>> = { postgres: POSTGRES, mysql: MYSQL, mariadb: MARIADB };

export async function jdbc(source: Source): Promise<string> {
  refuseServerName('jdbc', source);
  const { engine } = source.definition.database;
  const driver = DRIVERS[engine];
  if (!driver) throw new RenderError(formatProblem('jdbc', engine));
  const { host, port, dbname, username: user, password } = partsOf(source);
  const settings = { user, password, ...(usesTls(source) ? await driver.verified(source) : driver.plain) };
  const query = Object.entries(settings).map(([name, value]) => `${name}=${driver.escape(value, name)}`);
  const address = joinHost(oneLine('jdbc', 'host', host), port);
  return `jdbc:${driver.scheme}://${address}/${driver.escape(dbname, 'dbname')}?${query.join('&')}`;
}
