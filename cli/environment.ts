import { textOf, type SecretFields } from '../shared/secret-format/value.js';
import type { Config } from '../shared/schema/config.js';
import { factsOf, type Engine } from '../shared/schema/engines/index.js';

const COMMON = {
  DB_HOST: 'host',
  DB_PORT: 'port',
  DB_NAME: 'dbname',
  DB_USERNAME: 'username',
  DB_PASSWORD: 'password',
  DATABASE_URL: 'uri',
};

/** The variables that `keyturn run` sets: Keyturn's own, and those that the engine's client reads. */
export function variablesOf(fields: SecretFields, engine: Engine): Record<string, string> {
  const entries = Object.entries({ ...COMMON, ...factsOf(engine).variables }).map(([name, key]) => [
    name,
    textOf(fields[key]),
  ]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as Record<string, string>;
}

/** The variables that say how to use TLS. They take libpq's words for it. */
export function tlsVariablesOf(
  settings: { sslmode: string; sslrootcert?: string; sslcert?: string; sslkey?: string },
  engine: Engine,
): Record<string, string> {
  const entries = (engine === 'postgres' ? ['DB_', 'PG'] : ['DB_']).flatMap((prefix) =>
    Object.entries(settings).map(([name, value]) => [prefix + name.toUpperCase(), value] as const),
  );
  return Object.fromEntries(entries);
}

/** The variables that hold the admins' passwords. Of the user's commands, only the store's own inherit them. */
export function privateVariablesOf({ databases }: Config): string[] {
  return Object.values(databases).flatMap(({ admin }) => admin?.passwordEnv ?? []);
}

export function environmentWithout(names: string[]): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !names.includes(name)));
}
