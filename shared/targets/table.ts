import type { SecretStore, Target } from '../core/ports.js';
import type { Definition, Located } from '../schema/definition.js';
import type { SupportedEngine } from '../schema/engine.js';
import { KeyturnError } from '../schema/errors.js';
import { AdminLogin, type AdminCache } from './admin-login.js';

type TargetFactory = (definition: Located, admin: AdminLogin | undefined) => Target;

/** Loaded on demand, so that a job never pays for another engine's driver. */
const TARGETS: Record<SupportedEngine, () => Promise<TargetFactory>> = {
  postgres: async () => (await import('./postgres/target.js')).postgresTarget,
};

export async function targetFor(declared: Definition, store: SecretStore, cache: AdminCache): Promise<Target> {
  const { engine, adminSecret, host, port, dbname } = declared.database;
  if (host === undefined || port === undefined || dbname === undefined) {
    throw new KeyturnError(
      'definition-invalid',
      `${declared.id} does not say where its database is. Give host or rds.`,
    );
  }
  const definition = { ...declared, database: { ...declared.database, host, port, dbname } };
  const admin = adminSecret === undefined ? undefined : new AdminLogin(adminSecret, store, cache);
  return (await TARGETS[engine]())(definition, admin);
}
