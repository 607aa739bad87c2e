import type { Target } from '../core/index.js';
import type { Definition } from '../schema/definition.js';
import type { AdminLogin } from './admin-login.js';
import { located } from './located.js';
import type { Services } from './services.js';
import { sqlTarget, type Driver } from './sql-target.js';

/** The target of a user on a SQL server, together with its clone if it has one. */
export async function targetOnSqlServer(
  driver: Driver,
  declared: Definition,
  admin: AdminLogin | undefined,
  { spares }: Services = {},
): Promise<Target> {
  const definition = located(declared);
  if (definition.clone && admin) return (await import('./clone-target.js')).cloneTarget(driver, definition, admin);
  return sqlTarget(driver, definition, admin, spares);
}
