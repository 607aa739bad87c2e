import type { SecretStore, Target } from '../core/ports.js';
import type { Definition } from '../schema/definition.js';
import type { SupportedEngine } from '../schema/engine.js';
import { AdminLogin, type AdminCache } from './admin-login.js';

type TargetFactory = (definition: Definition, admin: AdminLogin | undefined) => Target;

/** Loaded on demand, so that a job never pays for another engine's driver. */
const TARGETS: Record<SupportedEngine, () => Promise<TargetFactory>> = {
  postgres: async () => (await import('./postgres/target.js')).postgresTarget,
};

export async function targetFor(definition: Definition, store: SecretStore, cache: AdminCache): Promise<Target> {
  const { engine, adminSecret } = definition.database;
  const admin = adminSecret === undefined ? undefined : new AdminLogin(adminSecret, store, cache);
  return (await TARGETS[engine]())(definition, admin);
}
