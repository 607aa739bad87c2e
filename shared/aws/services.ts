/** What targets need from AWS. Each SDK client is loaded only by a job that uses it. */
import type { Services } from '../targets/services.js';
import type { CallOptions } from './call.js';

export function awsServices(options: CallOptions): Required<Omit<Services, 'spares'>> {
  return {
    custom: async (database) => (await import('./custom-function.js')).customFunction(database, options),
    cacheUsers: async ({ elasticache }) =>
      elasticache?.service === 'memorydb'
        ? (await import('./memorydb-users.js')).memorydbUsers(options)
        : (await import('./elasticache-users.js')).elasticacheUsers(options),
  };
}
