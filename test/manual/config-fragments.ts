/** Makes whole configs of a part of one, such as a single `users:` section. */
import { configSchema } from '../../shared/schema/config.js';
import { choicesAt, choicesOf, fixedKeys } from '../../shared/schema/schema-walk.js';

const host = 'db.example.com';
const COMMANDS = { get: 'cat stored', put: 'cat > stored' };
const KINDS = [
  { top: {}, admin: { secret: 'prod/orders/admin' } },
  { top: { store: { type: 'file' } }, admin: { username: 'keyturn', passwordEnv: 'ADMIN_PASSWORD' } },
];
const SERVERS = [
  (admin) => ({ engine: 'postgres', host, admin }),
  (admin) => ({ engine: 'valkey', host, admin }),
  (admin) => ({ engine: 'mongodb', host, admin }),
  () => ({ engine: 'valkey', host }),
  () => ({ engine: 'aurora-postgresql', rds: { cluster: 'orders' } }),
];

/** Where a part may stand, and how to lift it from there to the top of the file. */
const PLACES = [
  { path: [], lift: (part) => part },
  { path: ['databases', 'orders'], lift: (orders) => ({ databases: { orders } }) },
  { path: ['databases', 'orders', 'users', 'app'], lift: (app) => ({ databases: { orders: { users: { app } } } }) },
];

/** A block that names an engine for each database is meant to be copied whole, so nothing is added to it. */
export function isWhole({ databases }) {
  return databases !== undefined && Object.values(databases).every(({ engine }) => engine !== undefined);
}

/** The configs that the part may be meant for: each place that has all its keys, with and without a store, on each engine. */
export function configsAround(part) {
  const keys = Object.keys(part).filter((key) => !key.startsWith('x-'));
  const places = PLACES.filter(({ path }) => {
    const known = fixedKeys(path.reduce(choicesAt, choicesOf(configSchema)));
    return keys.every((key) => known.includes(key));
  });
  if (places.length === 0) throw new Error(`No section of a config has the keys ${keys.join(', ')}.`);
  return places.flatMap(({ lift }) =>
    KINDS.flatMap(({ top, admin }) => SERVERS.map((server) => completed(lift(part), top, server(admin)))),
  );
}

function completed({ databases = { orders: {} }, ...part }, top, server) {
  const config = { kubernetes: { prod: { eks: 'prod' } }, ...top, ...part, databases: {} };
  for (const [key, database] of Object.entries(databases))
    config.databases[key] = { ...server, users: { app: {} }, ...database };
  // A recipe for a lock has only the commands that it adds.
  if (part.store && !part.store.type) config.store = { type: 'exec', ...COMMANDS, ...part.store };
  if (part.state?.lock) config.state = { ...COMMANDS, ...part.state };
  return config;
}
