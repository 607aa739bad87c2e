export { CredentialCache, type CacheOptions, type DatabaseCredential } from './credential-cache.js';
export { createPgPool } from './pg-pool.js';
export { createMysqlPool } from './mysql-pool.js';
export { parseEvent } from './parse-event.js';
export type {
  CredentialChangedDetail,
  CredentialRetiredDetail,
  DriftDetectedDetail,
  KeyturnEvent,
  RotationFailedDetail,
} from '../shared/schema/events.js';
