import { connect, Socket } from 'node:net';
import type * as callbacks from 'mysql2';
import type * as mysql from 'mysql2/promise';
import { takeCertificate, type CertificateOption } from './certificate-option.js';
import type { CredentialCache } from './credential-cache.js';
import { poolTrust, sharedOptions } from './trust.js';

const ACCESS_DENIED = 1045;

/**
 * The driver takes no parsed certificates, but it parses those of one options object only once. The key is not
 * enumerable, so that logging a connection does not print it.
 */
const sslOf = sharedOptions(({ key, ...pem }): mysql.SslOptions =>
  Object.defineProperty({ ...pem, rejectUnauthorized: true, verifyIdentity: true }, 'key', { value: key }),
);

type Settings = mysql.PoolOptions & { host: string; port: number };

/**
 * Creates an ordinary `mysql2/promise` pool whose new connections keep working through rotations. Its `pool` property
 * is the pool with the callback API.
 *
 * `driver` is your own `mysql2/promise` module. The host, port and database come from the secret, unless `config` gives
 * them. TLS is verified unless `config.ssl` says otherwise, and `ssl: false` turns it off.
 */
export function createMysqlPool<Config extends { ssl?: unknown }, Pool>(
  driver: { createPool(config: Config): Pool },
  cache: CredentialCache,
  config?: Omit<NoInfer<Config>, 'user' | 'password' | 'uri' | 'ssl'> & {
    ssl?: NoInfer<Config>['ssl'] | false;
  } & CertificateOption,
): Pool;
// The public signature above uses no types from `mysql2`, so an application that uses only `pg` need not install them.
export function createMysqlPool(
  driver: Pick<typeof mysql, 'createPool'>,
  cache: CredentialCache,
  given: Omit<mysql.PoolOptions, 'user' | 'password' | 'uri' | 'ssl'> & {
    ssl?: mysql.PoolOptions['ssl'] | false;
  } & CertificateOption = {},
): mysql.Pool {
  const { config, pair } = takeCertificate(given);
  const trust = poolTrust(sslOf, pair);
  const wrapper = driver.createPool({ ...config, ssl: config.ssl || undefined });
  const { pool } = wrapper;

  // The pool reads `connectionConfig` each time it opens a connection, so a getter can supply the latest credential.
  const holder = pool.config as unknown as { connectionConfig: Settings };
  const base = holder.connectionConfig;
  Object.defineProperty(holder, 'connectionConfig', {
    enumerable: false,
    get(): Settings {
      const { credential, refusal } = cache._next();
      const {
        host = credential?.host ?? base.host,
        port = credential?.port ?? base.port,
        database = credential?.dbname,
      } = config;
      const stream = refusal
        ? () => new Socket().destroy(refusal)
        : ((config.stream as unknown) ?? (config.socketPath ? undefined : () => dial(host, port)));
      const ssl = config.ssl === undefined ? trust.optionsFor(credential, host) : base.ssl;
      const login = { host, port, database, ssl, user: credential?.username, password: credential?.password, stream };
      return Object.assign(Object.create(Object.getPrototypeOf(base) as object) as Settings, base, login);
    },
  });

  const getConnection = pool.getConnection.bind(pool);
  const take = () =>
    new Promise<callbacks.PoolConnection>((resolve, reject) =>
      getConnection((error, connection) => (error ? reject(error) : resolve(connection))),
    );
  pool.on('connection', () => cache._accepted());
  // `query` and `execute` get their connection here before they send anything, so a retry never repeats a query.
  pool.getConnection = (done) =>
    void cache
      ._retry(
        () => trust.connect(take),
        (error) => (error as { errno?: number }).errno === ACCESS_DENIED,
      )
      .then(
        (connection) => process.nextTick(done, null, connection),
        (error: unknown) => process.nextTick(done, error),
      );
  return wrapper;
}

/**
 * Opens the socket for the driver. When the host is an IP address, the driver leaves it to Node to check the
 * certificate against it, and Node reads the address from the socket's `_host`.
 */
function dial(host: string, port: number): Socket {
  return Object.assign(connect({ host, port, noDelay: true, keepAlive: true }), { _host: host });
}
