import type { EngineCode } from '../engine-code.js';
import { targetOnSqlServer } from '../sql-engine.js';

export const postgres: EngineCode = {
  target: async (...parts) => targetOnSqlServer((await import('./driver.js')).driver, ...parts),
  groupMember: async (membership, admin) => (await import('./group-member.js')).postgresGroupMember(membership, admin),
  access: async (access, admin) => (await import('./access/index.js')).postgresAccess(access, admin),
};
