/** Connects the core's ports to AWS, for the Lambda functions that run jobs. */
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import type { MembershipPorts } from '../memberships/ports.js';
import { CLIENT_CONFIG } from './call.js';
import { stackConsumers } from './consumers.js';
import { DynamoLedger, DynamoMemberships } from './dynamo-ledger.js';
import { clientForBus, EventBridgePublisher } from './eventbridge-publisher.js';
import { deployment, environment, type Invocation } from './lambda.js';
import { SecretsManagerStore, type SecretsManagerStoreOptions } from './secrets-manager-store.js';
import { awsServices } from './services.js';
import { StagingPace } from './staging-pace.js';
import type { Ports } from '../core/index.js';
import { systemClock as clock, systemRandom as random } from '../job/system.js';
import { realmOf } from '../schema/definition-facts.js';
import type { Definition } from '../schema/definition.js';
import type { Membership } from '../schema/membership.js';
import { ENV } from '../schema/names.js';
import { secretsManagerScheduler } from '../secrets-manager/scheduler.js';
import type { AdminCache } from '../targets/admin-login.js';
import { CircuitBreaker } from '../targets/circuit-breaker.js';
import { targetFor } from '../targets/target-for.js';
import type { Table } from './ledger-item.js';
import { secretRotations } from './secret-rotations.js';

const tableName = environment('ledgerTable');
const busArn = environment('eventBusArn');
const kmsKeyArn = process.env[ENV.secretKeyArn];

const secretsManager = new SecretsManagerClient(CLIENT_CONFIG);
const dynamoDb = new DynamoDBClient(CLIENT_CONFIG);
const eventBridge = clientForBus(busArn);

const workers = Number(process.env[ENV.workers] ?? 1);
/** A reset has its own pace, so that it does not wait for a turn behind the rotations that this process has just made. */
const [jobPace, resetPace] = [new StagingPace(clock, random, workers), new StagingPace(clock, random, workers)];
const circuitBreaker = new CircuitBreaker(clock);
const adminCache: AdminCache = new Map();

export function ledgerTable({ abortSignal }: Invocation): Table {
  return { client: dynamoDb, name: tableName, abortSignal };
}

export function portsFor(
  invocation: Invocation,
  { rotation, isReset }: Pick<SecretsManagerStoreOptions, 'rotation'> & { readonly isReset?: boolean } = {},
): Ports {
  const { abortSignal } = invocation;
  const pace = isReset ? resetPace : jobPace;
  const store = new SecretsManagerStore(secretsManager, { deployment, pace, kmsKeyArn, rotation, abortSignal });
  return {
    deployment,
    store,
    ledger: new DynamoLedger(ledgerTable(invocation)),
    publisher: new EventBridgePublisher(eventBridge, { busArn, abortSignal }),
    async target(definition) {
      const open = (located: Definition) => targetFor(located, store, adminCache, awsServices({ abortSignal }));
      const { rds } = definition.database;
      if (!rds) return open(definition);
      const { rdsTarget } = await import('./rds-target.js');
      return rdsTarget(definition, rds, { open, secretsManager, abortSignal });
    },
    consumers: stackConsumers(store, { abortSignal }),
    scheduler: secretsManagerScheduler(secretRotations(secretsManager, { abortSignal })),
    clock,
    random,
  };
}

export function membershipPortsFor(invocation: Invocation): MembershipPorts {
  const { abortSignal } = invocation;
  const ports = portsFor(invocation);
  const open = async (located: Membership) =>
    (await import('../targets/group-members.js')).groupMemberFor(located, ports.store, adminCache);
  return {
    ...ports,
    ledger: new DynamoMemberships(ledgerTable(invocation)),
    async groupMember(membership) {
      if ('proxmox' in membership || !membership.database.rds) return open(membership);
      return (await import('./rds-target.js')).rdsGroupMember(membership, membership.database.rds, open, {
        abortSignal,
      });
    },
  };
}

/** The ports for a job that runs during a backlog, and so should not wait long for an unresponsive database. */
export function withCircuitBreaker(ports: Ports): Ports {
  return {
    ...ports,
    async target(definition, priority) {
      const target = await ports.target(definition);
      const { rds, stackit } = definition.database;
      return priority && !stackit
        ? circuitBreaker.guard(target, rds?.id ?? realmOf(definition.database), priority)
        : target;
    },
  };
}
