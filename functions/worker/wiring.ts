import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { EventBridgeClient } from '@aws-sdk/client-eventbridge';
import { SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { SQSClient } from '@aws-sdk/client-sqs';
import { CLIENT_CONFIG } from '../../shared/aws/call.js';
import { DynamoLedger } from '../../shared/aws/dynamo-ledger.js';
import { EventBridgePublisher } from '../../shared/aws/eventbridge-publisher.js';
import { deployment, environment, type Invocation } from '../../shared/aws/lambda.js';
import { Queue } from '../../shared/aws/queue.js';
import { SecretsManagerStore } from '../../shared/aws/secrets-manager-store.js';
import { StagingPace } from '../../shared/aws/staging-pace.js';
import type { Ports } from '../../shared/core/ports.js';
import { systemClock as clock, systemRandom as random } from '../../shared/core/system.js';
import type { Definition } from '../../shared/schema/definition.js';
import type { Job } from '../../shared/schema/job.js';
import { ENV } from '../../shared/schema/names.js';
import type { AdminCache } from '../../shared/targets/admin-login.js';
import { targetFor } from '../../shared/targets/table.js';

const tableName = environment('ledgerTable');
const busArn = environment('eventBusArn');
const queueUrl = environment('jobQueueUrl');
const kmsKeyArn = process.env[ENV.secretKeyArn];

const secretsManager = new SecretsManagerClient(CLIENT_CONFIG);
const dynamoDb = new DynamoDBClient(CLIENT_CONFIG);
const eventBridge = new EventBridgeClient(CLIENT_CONFIG);
const sqs = new SQSClient(CLIENT_CONFIG);

const pace = new StagingPace(clock, random);
const adminCache: AdminCache = new Map();

export function portsFor({ abortSignal }: Invocation): Ports {
  const store = new SecretsManagerStore(secretsManager, { deployment, pace, kmsKeyArn, abortSignal });
  const ecs = async () => (await import('../../shared/aws/ecs-consumers.js')).ecsConsumers({ abortSignal });
  return {
    deployment,
    store,
    ledger: new DynamoLedger({ client: dynamoDb, name: tableName, abortSignal }),
    publisher: new EventBridgePublisher(eventBridge, { busArn, abortSignal }),
    async target(definition) {
      const open = (located: Definition) => targetFor(located, store, adminCache);
      const { rds } = definition.database;
      if (!rds) return open(definition);
      const { rdsTarget } = await import('../../shared/aws/rds-target.js');
      return rdsTarget(definition, rds, { open, secretsManager, abortSignal });
    },
    consumers: {
      progress: async (...question) => (await ecs()).progress(...question),
      refresh: async (consumer) => (await ecs()).refresh(consumer),
    },
    clock,
    random,
  };
}

export function jobQueue({ abortSignal }: Invocation): Queue<Job> {
  return new Queue(sqs, queueUrl, { abortSignal });
}
