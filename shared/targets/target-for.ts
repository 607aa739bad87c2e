import type { SecretStore, Target } from '../core/index.js';
import type { Definition } from '../schema/definition.js';
import { factsOf } from '../schema/engines/index.js';
import { KeyturnError } from '../schema/errors.js';
import { AdminLogin, type AdminCache } from './admin-login.js';
import type { Services } from './services.js';
import { ENGINE_CODE } from './table.js';

export async function targetFor(
  declared: Definition,
  store: Pick<SecretStore, 'read'>,
  cache: AdminCache,
  services: Services = {},
): Promise<Target> {
  async function open(definition: Definition): Promise<Target> {
    const { engine, adminSecret } = definition.database;
    const { otherRefusals } = factsOf(engine);
    const admin = adminSecret === undefined ? undefined : new AdminLogin(adminSecret, store, cache, otherRefusals);
    if (definition.clone && !factsOf(engine).supports.clone)
      throw new KeyturnError('definition-invalid', `${factsOf(engine).title} has no clones. Give hasClone: false.`);
    return ENGINE_CODE[engine].target(definition, admin, services);
  }
  const { stackit } = declared.database;
  return stackit ? (await import('./stackit/target.js')).stackitTarget(declared, stackit, store, open) : open(declared);
}
