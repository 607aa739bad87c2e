/** All that the command, the functions and the adapters may import of the core. `reconcile.ts` is the place to start reading. */

// Doing the work.
export { diagnoseUnsaved, followRollouts, recordDelivery, retireRemoved, type Report } from './errands.js';
export { reconcile } from './reconcile.js';

// What an adapter implements.
export type { Login } from '../schema/login.js';
export type { Ports, Scheduler } from './context.js';
export { waitingFor } from './errors.js';
export { QUIET_PERIOD } from './tasks/await-provider.js';
export type * from './ports/consumers.js';
export type * from './ports/ledger.js';
export type * from './ports/store.js';
export type * from './ports/target.js';

// Reading a credential's entry.
export type { Task, TaskKind } from './agenda.js';
export { conditionsOf, failuresOf, type Condition } from './health.js';
export { bringUpToDate } from './open-job.js';
export { planOf } from './plan.js';
export { DecodedEntry, isAdopted } from './snapshot.js';
export { requestKey } from './state/digests.js';
export { decodeState, emptyStoredState } from './state/format-1.js';
export {
  deliveredCopies,
  hasDrift,
  isChanging,
  isPaused,
  isRepairWanted,
  lastPlace,
  passwordAgeOf,
  referencedVersions,
  wasAnswered,
} from './state/queries.js';
export { UNKNOWN_VERSION, type Answer, type HistoryItem, type Snapshot, type State } from './state/state.js';
