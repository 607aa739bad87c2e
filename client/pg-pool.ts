import { createSecureContext } from 'node:tls';
import type pg from 'pg';
import type { CredentialCache } from './credential-cache.js';
import { defaultCertificates } from './trust.js';

/** RDS Proxy refuses a user name that it no longer knows with 28000. */
const REFUSALS = ['28P01', '28000'];

type Done = (error: Error | undefined, client?: pg.PoolClient, release?: (error?: Error | boolean) => void) => void;

/**
 * A real `pg` Pool whose new connections use a credential that works. `driver` is your own `pg` module. The secret
 * gives host, port and database unless `config` does. TLS is verified unless `config.ssl` says otherwise.
 */
export const createPgPool = buildPool as unknown as <Config, Pool>(
  driver: { Pool: new (config?: Config) => Pool; Client: unknown },
  cache: CredentialCache,
  config?: Omit<NoInfer<Config>, 'user' | 'password' | 'connectionString' | 'Client'>,
) => Pool;

// The public signature names no driver, so that an application needs the types of its own only.
function buildPool(
  driver: Pick<typeof pg, 'Pool' | 'Client'>,
  cache: CredentialCache,
  config: Omit<pg.PoolConfig, 'user' | 'password' | 'connectionString' | 'Client'> = {},
): pg.Pool {
  if ('connectionString' in config)
    throw new TypeError('A connectionString would override the secret; set host, port and database.');
  const ssl = config.ssl ?? {
    secureContext: createSecureContext({ ca: defaultCertificates() }),
    rejectUnauthorized: true,
  };

  class Client extends driver.Client {
    constructor(options: pg.ClientConfig = {}) {
      const { credential, refusal } = cache._next();
      const { host = credential?.host, port = credential?.port, database = credential?.dbname } = options;
      super({ ...options, ssl, host, port, database, user: credential?.username, password: credential?.password });
      // Fails as the last login did, without troubling the database. The pool always passes a callback.
      if (refusal) this.connect = ((done: Done) => process.nextTick(done, refusal)) as pg.Client['connect'];
    }
  }

  const pool = new driver.Pool({ ...config, Client });
  const take = pool.connect.bind(pool) as () => Promise<pg.PoolClient>;
  // What was asked for before `end` is served, as in a plain pool.
  const waiting = new Set<Promise<unknown>>();
  const end = pool.end.bind(pool) as (done?: () => void) => Promise<void>;
  pool.end = (done?: () => void) => (waiting.size === 0 ? end(done) : Promise.all(waiting).then(() => end(done)));
  pool.on('connect', () => cache._accepted());
  // `query` takes its connection through here before it sends anything, so no query is ever repeated.
  pool.connect = ((done?: Done) => {
    const taking = cache._retry(
      () => take(),
      (error) => REFUSALS.includes((error as { code?: string }).code ?? ''),
    );
    const ended: Promise<unknown> = taking.catch(() => undefined).finally(() => waiting.delete(ended));
    waiting.add(ended);
    if (!done) return taking;
    // Outside the promise, so that what the callback throws is not swallowed by it.
    taking.then(
      (client) => process.nextTick(done, undefined, client, client.release.bind(client)),
      (error: unknown) => process.nextTick(done, error, undefined, () => undefined),
    );
    return undefined;
  }) as pg.Pool['connect'];
  return pool;
}
