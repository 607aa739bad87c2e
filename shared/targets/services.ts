import type { Definition } from '../schema/definition.js';
import type { Carrier } from './custom/protocol.js';
import type { CacheUsers } from './elasticache/users.js';
import type { SpareConnections } from './spare-connections.js';

/**
 * What some targets need from the place where Keyturn runs, since a target may import neither the AWS SDK nor the
 * command. `shared/aws/services.ts` has the stack's, and `cli/local/services.ts` the command's. Each loads on demand.
 */
export interface Services {
  /** Runs the user's program, or invokes their function. */
  readonly custom?: (database: Definition['database']) => Promise<Carrier>;
  /** Calls ElastiCache's or MemoryDB's API. */
  readonly cacheUsers?: (database: Definition['database']) => Promise<CacheUsers>;
  /** Absent in a stack: Lambda may freeze a worker at any moment between jobs, and so could not close what it kept. */
  readonly spares?: SpareConnections;
}
