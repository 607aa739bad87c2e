/** Every name that the stack and the handlers must agree on. */

export const EVENT_SOURCE = 'keyturn';

export const SCHEMA_VERSION = 1;

export const DETAIL_TYPE = {
  changed: 'Credential Changed',
  retired: 'Credential Retired',
  drift: 'Drift Detected',
  failed: 'Rotation Failed',
  requested: 'Rotation Requested',
} as const;

export const LABEL_EVENT = { source: 'aws.secretsmanager', detailType: 'Secret Label Updated' } as const;

/**
 * The RDS events after which a stored password may have stopped working. They are matched by id alone, because their
 * other fields vary.
 */
export const RDS_EVENT = {
  source: 'aws.rds',
  ids: [
    // Created or restored.
    ...['0005', '0170', '0008', '0019', '0043'],
    // The master's password was reset, or could not be, or its secret is gone.
    ...['0016', '0067', '0327'],
    // Started or restarted. A restart is the only sign that an instance was renamed.
    ...['0088', '0151', '0006'],
    // A cluster was renamed, or a blue/green deployment was switched over.
    ...['0172', '0248', '0251', '0260'],
    // A global database has another primary.
    ...['0185', '0238'],
  ].map((id) => `RDS-EVENT-${id}`),
  /** The events whose messages name renamed databases, each with the kind of those databases. */
  renames: {
    'RDS-EVENT-0172': 'cluster',
    'RDS-EVENT-0251': 'instance',
    'RDS-EVENT-0260': 'cluster',
  } as Partial<Record<string, 'cluster' | 'instance'>>,
};

/** On a cluster, with its global database's identifier as the value, this lets Keyturn reset a managed master there. */
export const GLOBAL_CLUSTER_TAG = 'keyturn:globalCluster';

/** What the sweep's schedule sends to the dispatcher. */
export const SWEEP_INPUT = { source: EVENT_SOURCE, 'detail-type': 'Sweep' } as const;

export const ENV = {
  deployment: 'KEYTURN_DEPLOYMENT',
  ledgerTable: 'KEYTURN_LEDGER_TABLE',
  jobQueueUrl: 'KEYTURN_JOB_QUEUE_URL',
  resetQueueUrl: 'KEYTURN_RESET_QUEUE_URL',
  replyQueueUrl: 'KEYTURN_REPLY_QUEUE_URL',
  eventBusArn: 'KEYTURN_EVENT_BUS_ARN',
  secretKeyArn: 'KEYTURN_SECRET_KEY_ARN',
  workers: 'KEYTURN_WORKERS',
} as const;

/** The id of a user at ElastiCache, or its name at MemoryDB. It becomes part of an ARN in a policy. */
export const CACHE_USER_ID = /^[A-Za-z][\w.-]{0,119}$/;

/** The AWS services that a worker may call, each by the last part of its VPC endpoint's name. */
export const ENDPOINT_NAMES = [
  'dynamodb',
  'secretsmanager',
  'events',
  'sqs',
  'rds',
  'ecs',
  'eks',
  'lambda',
  'elasticache',
  'memory-db',
] as const;
export type EndpointName = (typeof ENDPOINT_NAMES)[number];

/** How many jobs a worker takes at once. */
export const BATCH_SIZE = 5;

export const METRIC_NAMESPACE = 'Keyturn';
export const METRIC_DIMENSION = 'service';
export const METRIC = {
  changed: 'CredentialChanged',
  retired: 'CredentialRetired',
  drift: 'DriftDetected',
  failed: 'RotationFailed',
  overdue: 'RotationOverdue',
  duration: 'JobDuration',
} as const;

export const LEDGER = {
  key: 'pk',
  /**
   * The partition key of the `wake` and `overdue` indexes. Its value is constant, so one query finds all that is due.
   */
  shard: 'shard',
  wake: { index: 'wake', attribute: 'wakeAt' },
  overdue: { index: 'overdue', attribute: 'overdueAt' },
  secret: { index: 'secret', attribute: 'secretArn', projected: 'knownVersions' },
  server: { index: 'server', attribute: 'serverKey' },
} as const;

export const CREDENTIAL_RESOURCE_TYPE = 'Custom::KeyturnCredential';
export const CONSUMER_RESOURCE_TYPE = 'Custom::KeyturnConsumer';
export const MEMBERSHIP_RESOURCE_TYPE = 'Custom::KeyturnMembership';
/** A resource that does nothing but take as long to create as the sweep takes to report for the first time. */
export const FIRST_SWEEP_RESOURCE_TYPE = 'Custom::KeyturnFirstSweep';
export const CREDENTIAL_ATTRIBUTE = {
  secretArn: 'SecretArn',
  secretName: 'SecretName',
  versionId: 'VersionId',
} as const;

/** The tag on every secret that Keyturn creates. The worker's IAM policy allows it the secrets that have this tag. */
export const DEPLOYMENT_TAG = 'keyturn:deployment';

/** How long a deploy waits for one credential, in seconds. CloudFormation allows no more. */
export const DEPLOY_TIMEOUT_SECONDS = 3600;

export const MASTER_KEY = 'master';
const KEY = '[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}';
export const KEY_PATTERN = new RegExp(`^${KEY}$`);
export const KEY_RULE = 'use 1 to 63 letters, digits, "_", "." or "-", starting with a letter, a digit or "_"';
export const CREDENTIAL_ID_PATTERN = new RegExp(`^${KEY}/${KEY}$`);

export const SECRET_ARN = /^arn:[\w-]+:secretsmanager:[\w-]+:\d{12}:secret:([\w/+=.@!-]+)$/;

/** The key under which the ledger indexes the credentials of an RDS database. RDS ignores an identifier's case. */
export function serverKey({ kind, id }: { kind: string; id: string }): string {
  return `${kind}:${id.toLowerCase()}`;
}
