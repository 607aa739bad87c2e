import { createSecureContext } from 'node:tls';
import type pg from 'pg';
import { takeCertificate, type CertificateOption } from './certificate-option.js';
import type { CredentialCache } from './credential-cache.js';
import { poolTrust, sharedOptions } from './trust.js';

/** The SQLSTATEs of a refused login. 28P01 is a wrong password. RDS Proxy sends 28000 for a user it no longer knows. */
const REFUSALS = ['28P01', '28000'];
/** PgBouncer sends this SQLSTATE for every error, a full pool included, so only its words tell a refusal. */
const PGBOUNCER = { code: '08P01', refusal: /authentication failed|no such user|not permitted to log in/i };

function isRefusal(error: unknown): boolean {
  const { code = '', message = '' } = error as { code?: string; message?: string };
  return REFUSALS.includes(code) || (code === PGBOUNCER.code && PGBOUNCER.refusal.test(message));
}

const sslOf = sharedOptions((pem) => ({ secureContext: createSecureContext(pem), rejectUnauthorized: true }));

type Done = (error: Error | undefined, client?: pg.PoolClient, release?: (error?: Error | boolean) => void) => void;

/**
 * Creates an ordinary `pg` Pool whose new connections keep working through rotations.
 *
 * `driver` is your own `pg` module. The host, port and database come from the secret, unless `config` gives them. TLS
 * is verified unless `config.ssl` says otherwise.
 */
export const createPgPool = buildPool as unknown as <Config, Pool>(
  driver: { Pool: new (config?: Config) => Pool; Client: unknown },
  cache: CredentialCache,
  config?: Omit<NoInfer<Config>, 'user' | 'password' | 'connectionString' | 'Client'> & CertificateOption,
) => Pool;

// The public signature above uses no types from `pg`, so an application that uses only `mysql2` need not install them.
function buildPool(
  driver: Pick<typeof pg, 'Pool' | 'Client'>,
  cache: CredentialCache,
  given: Omit<pg.PoolConfig, 'user' | 'password' | 'connectionString' | 'Client'> & CertificateOption = {},
): pg.Pool {
  const { config, pair } = takeCertificate(given);
  if ('connectionString' in config)
    throw new TypeError('A connectionString would override the secret; set host, port and database.');
  const trust = poolTrust(sslOf, pair);

  class Client extends driver.Client {
    constructor(options: pg.ClientConfig = {}) {
      const { credential, refusal } = cache._next();
      const { host = credential?.host, port = credential?.port, database = credential?.dbname } = options;
      const ssl = config.ssl ?? trust.optionsFor(credential, host);
      super({ ...options, ssl, host, port, database, user: credential?.username, password: credential?.password });
      // During a back-off, fail with the last login's error and do not contact the database. The pool always passes a
      // callback.
      if (refusal) this.connect = ((done: Done) => process.nextTick(done, refusal)) as pg.Client['connect'];
    }
  }

  const pool = new driver.Pool({ ...config, Client });
  const take = pool.connect.bind(pool) as () => Promise<pg.PoolClient>;
  // As in a plain pool, `end` first serves the callers that are already waiting for a connection.
  const waiting = new Set<Promise<unknown>>();
  const end = pool.end.bind(pool) as (done?: () => void) => Promise<void>;
  pool.end = (done?: () => void) => (waiting.size === 0 ? end(done) : Promise.all(waiting).then(() => end(done)));
  pool.on('connect', () => cache._accepted());
  // `query` gets its connection here before it sends anything, so a retry never repeats a query.
  pool.connect = ((done?: Done) => {
    const taking = cache._retry(() => trust.connect(take), isRefusal);
    const ended: Promise<unknown> = taking.catch(() => undefined).finally(() => waiting.delete(ended));
    waiting.add(ended);
    if (!done) return taking;
    // Call back outside the promise chain, which would otherwise swallow whatever the callback throws.
    taking.then(
      (client) => process.nextTick(done, undefined, client, client.release.bind(client)),
      (error: unknown) => process.nextTick(done, error, undefined, () => undefined),
    );
    return undefined;
  }) as pg.Pool['connect'];
  return pool;
}
