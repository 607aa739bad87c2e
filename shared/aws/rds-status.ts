/** Sorts each status that RDS documents, for an instance or a cluster, by what it means for Keyturn's work. */
import { HOUR } from '../schema/duration.js';

export type StatusClass =
  /** Logins work, and RDS is doing nothing that could change a password. */
  | { readonly kind: 'ready' }
  /** RDS is at work, and will finish by itself. */
  | { readonly kind: 'busy' }
  /** Someone has stopped the database. */
  | { readonly kind: 'stopped' }
  /** It stays so until a person acts. Some databases still take logins meanwhile. */
  | { readonly kind: 'broken'; readonly remedy: string };

const READY = { kind: 'ready' } as const;
const BUSY = { kind: 'busy' } as const;
const STOPPED = { kind: 'stopped' } as const;
/** Ready, except on a new database: that passes through these statuses before RDS has finished creating it. */
const BACKGROUND = 'background';
const NEW_FOR = HOUR;

const broken = (remedy: string) => ({ kind: 'broken', remedy }) as const;
const RESTORE = broken('Restore it from a backup');
const CREATE_AGAIN = broken('Find the cause in its events in RDS, and create it again');

const CLASSES = new Map<string, StatusClass | typeof BACKGROUND>(
  Object.entries({
    available: READY,
    // These three can last for hours, also on a new database.
    'storage-config-upgrade': READY,
    'storage-initialization': READY,
    'storage-optimization': READY,

    'backing-up': BACKGROUND,
    'configuring-enhanced-monitoring': BACKGROUND,
    'configuring-iam-database-auth': BACKGROUND,
    'configuring-log-exports': BACKGROUND,
    'update-iam-db-auth': BACKGROUND,

    backtracking: BUSY,
    'converting-to-vpc': BUSY,
    creating: BUSY,
    'delete-precheck': BUSY,
    deleting: BUSY,
    'failing-over': BUSY,
    maintenance: BUSY,
    migrating: BUSY,
    modifying: BUSY,
    'moving-to-vpc': BUSY,
    'preparing-data-migration': BUSY,
    promoting: BUSY,
    rebooting: BUSY,
    renaming: BUSY,
    'resetting-master-credentials': BUSY,
    upgrading: BUSY,

    starting: STOPPED,
    stopped: STOPPED,
    stopping: STOPPED,

    'cloning-failed': CREATE_AGAIN,
    failed: RESTORE,
    'inaccessible-encryption-credentials': broken('Give RDS its KMS key back, and restore it from a backup'),
    'inaccessible-encryption-credentials-recoverable': broken('Give RDS its KMS key back, and start it again'),
    'incompatible-create': CREATE_AGAIN,
    'incompatible-network': broken('Check that its subnets exist and have free addresses'),
    'incompatible-option-group': broken('Correct its option group'),
    'incompatible-parameters': broken('Correct its parameter group'),
    'incompatible-restore': CREATE_AGAIN,
    'insufficient-capacity': broken('Create it with another instance class, or in another Availability Zone'),
    'migration-failed': CREATE_AGAIN,
    'restore-error': CREATE_AGAIN,
    'storage-full': broken('Give it more storage'),
    'upgrade-failed': RESTORE,
  } as const),
);

/** A status that is not in the table is taken for work in progress, which is reported if it lasts. */
export function classOf(status: string, createdAt: Date | undefined): StatusClass {
  const found = CLASSES.get(status) ?? BUSY;
  if (found !== BACKGROUND) return found;
  return isNew(createdAt) ? BUSY : READY;
}

/** Whether RDS may still be setting up a cluster or an instance that was created then. */
export function isNew(createdAt: Date | undefined): boolean {
  return !createdAt || Date.now() - createdAt.getTime() <= NEW_FOR;
}
