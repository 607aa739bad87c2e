/** Tries the master's password on an RDS database, with the service's own driver and TLS rules. */
import type { RdsDatabase } from '../../shared/aws/rds-database.js';
import { placeOf } from '../../shared/aws/rds-target.js';
import type { Version } from '../../shared/core/index.js';
import type { Definition, RdsReference } from '../../shared/schema/definition.js';
import { factsOf, findEngine, type Engine } from '../../shared/schema/engines/index.js';
import { hasCode, KeyturnError } from '../../shared/schema/errors.js';
import { MASTER_KEY } from '../../shared/schema/names.js';
import { conceal } from '../../shared/schema/outside-text.js';
import { MANUAL } from '../../shared/schema/schedule.js';
import { readValue } from '../../shared/secret-format/value.js';
import { ENGINE_CODE } from '../../shared/targets/table.js';

export interface LoginSettings {
  /** The text of the certificates. */
  readonly ca?: string | undefined;
  readonly dbname?: string | undefined;
}

/** A definition must say how its password is changed. A login reads none of this. */
const NEVER_CHANGED = {
  create: false,
  strategy: 'in-place',
  schedule: { expression: MANUAL },
  onDrift: 'report',
  passwordLength: 32,
} as const;

/** Returns the error of a database that cannot be reached, and throws any other. */
export async function logInAsMaster(
  { database, secretArn, version }: { database: RdsDatabase; secretArn: string; version: Version },
  rds: RdsReference,
  { ca, dbname }: LoginSettings,
): Promise<'accepted' | 'refused' | KeyturnError> {
  const [engine, username] = [engineOf(database), database.masterUsername];
  const value = readValue(version.text, username);
  if (value.kind !== 'credential') {
    throw new KeyturnError(
      'secret-invalid',
      `The secret ${secretArn} ${value.kind === 'invalid' ? value.problem : 'has no "password"'}. It must hold JSON ` +
        `with the "username" and "password" of the master, "${username}".`,
    );
  }
  const place = placeOf({ engine, dbname, tls: { mode: 'verify-full', ca } }, rds, database);
  const definition: Definition = { id: `${rds.id}/${MASTER_KEY}`, username, database: place, ...NEVER_CHANGED };
  const target = await ENGINE_CODE[engine].target(definition, undefined, {});
  return target.login({ username, password: conceal(value.password) }).catch((error: unknown) => {
    if (hasCode(error, 'database-unreachable')) return error;
    throw error;
  });
}

export function engineOf({ engine }: RdsDatabase): Engine {
  const found = findEngine(engine);
  if ('engine' in found && factsOf(found.engine).isSql) return found.engine;
  throw new KeyturnError(
    'database-unsupported',
    `Keyturn cannot log in to the engine ${engine} here, only to PostgreSQL, MySQL and MariaDB. Add --no-login to ` +
      'wait without a login.',
  );
}
