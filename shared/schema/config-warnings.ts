/** Finds what a config is allowed to say, although it is probably a mistake. */
import { declaredUsers } from './config-declarations.js';
import { lonePgpassWarning } from './config-deliver-file.js';
import { scheduleOf } from './config-fields.js';
import type { ReadConfig } from './config-file.js';
import { lonePasswordWarning } from './consumers/kubernetes-fields.js';
import { defineUser } from './define.js';
import { invisibleNameWarning } from './invisible.js';
import { isRdsProxy, PROXY_AS_HOST } from './rds-proxy.js';
import { scheduleWarning } from './schedule.js';

/** Each warning starts with the path of its key, as in `databases.orders.dbname: ...`. */
export function configWarnings({ databases, memberships, reading }: ReadConfig): string[] {
  const warnings = [...(reading?.warnings ?? [])];
  const warn = (path: string, message: string | undefined) => message && warnings.push(`${path}: ${message}`);
  for (const [databaseKey, database] of Object.entries(databases)) {
    const { host, dbname, admin, master } = database;
    const path = `databases.${databaseKey}`;
    if (isRdsProxy(host)) warn(`${path}.host`, PROXY_AS_HOST);
    warn(`${path}.dbname`, invisibleNameWarning(dbname));
    warn(`${path}.admin.username`, invisibleNameWarning(admin?.username));
    warn(`${path}.master.schedule`, scheduleWarning(scheduleOf(master ?? {})));
    for (const [key, user] of Object.entries(database.users ?? {}))
      for (const schema of Object.keys(user?.access ?? {}))
        warn(`${path}.users.${key}.access`, invisibleNameWarning(schema));
    for (const user of declaredUsers(databaseKey, database)) {
      const { definition, problems } = defineUser(user);
      for (const { severity, key, message } of problems)
        if (severity === 'warning') warn(`${path}.users.${user.key}.${key}`, message);
      warn(`${path}.users.${user.key}.schedule`, scheduleWarning(definition.schedule));
      warn(`${path}.users.${user.key}.deliver`, lonePgpassWarning(database.users?.[user.key] ?? {}));
      for (const entry of database.users?.[user.key]?.deliver ?? [])
        if ('kubernetes' in entry) warn(`${path}.users.${user.key}.deliver`, lonePasswordWarning(entry, definition));
    }
  }
  for (const [index, { username, role }] of (memberships ?? []).entries()) {
    warn(`memberships.${index}.username`, invisibleNameWarning(username));
    warn(`memberships.${index}.role`, invisibleNameWarning(role));
  }
  return warnings;
}
