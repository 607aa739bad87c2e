/** Finds a deployed service by its stack's outputs, sends it jobs, and follows the ledger for the answers. */
import { randomUUID } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { CloudFormationClient, DescribeStacksCommand } from '@aws-sdk/client-cloudformation';
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { SQSClient } from '@aws-sdk/client-sqs';
import { GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';
import { CLIENT_CONFIG, errorName } from '../shared/aws/call.js';
import { DynamoLedger, DynamoMemberships } from '../shared/aws/dynamo-ledger.js';
import { everything } from '../shared/aws/ledger-index.js';
import { Queue } from '../shared/aws/queue.js';
import { SecretsManagerStore } from '../shared/aws/secrets-manager-store.js';
import { StagingPace } from '../shared/aws/staging-pace.js';
import {
  DecodedEntry,
  lastPlace,
  type Answer,
  type Snapshot,
  type Version,
  type VersionName,
} from '../shared/core/index.js';
import { systemClock, systemRandom } from '../shared/job/system.js';
import { MINUTE, SECOND } from '../shared/schema/duration.js';
import { messageOf } from '../shared/schema/errors.js';
import { isReset, type Command, type Message } from '../shared/schema/job.js';
import { groupOf } from '../shared/schema/membership.js';
import type { Requester } from '../shared/schema/requester.js';
import type { Backend, Memberships } from './backend.js';
import { UsageError } from './exit.js';
import { importedText } from './imported-text.js';
import { MOST_AT_ONCE } from './parallel.js';
import { osRequester } from './requester.js';
import { groupsOf } from './stack-parallelism.js';

/**
 * How long to wait for the service's answer. It allows for a killed job, whose lease lasts a minute and whose message
 * is delivered again a little after that.
 */
const ANSWER_WITHIN = 5 * MINUTE;
const IDENTITY_WITHIN = 3 * SECOND;

export async function deployedBackend(stackName: string): Promise<Backend> {
  const { tableName, queueUrl, resetQueueUrl } = await findService(stackName);
  const table = { client: new DynamoDBClient(CLIENT_CONFIG), name: tableName };
  const sqs = new SQSClient(CLIENT_CONFIG);
  const pace = new StagingPace(systemClock, systemRandom);
  const store = new SecretsManagerStore(new SecretsManagerClient(CLIENT_CONFIG), { deployment: stackName, pace });

  async function entry(id: string): Promise<Snapshot> {
    const found = await new DynamoLedger(table).read(id);
    if (!found?.definition) throw new UsageError(`${stackName} has no credential ${id}.`);
    return new DecodedEntry(found, systemClock);
  }

  /** A reset goes to its own queue. If the stack has none, or the caller may not use it, the job queue does too. */
  async function send(message: Message): Promise<void> {
    const sendTo = (url: string) => new Queue<Message>(sqs, url, {}).send([message]);
    if (!isReset(message) || resetQueueUrl === undefined) return sendTo(queueUrl);
    return sendTo(resetQueueUrl).catch(() => sendTo(queueUrl));
  }

  async function ask<Reply extends { commandId: string }>(
    job: (commandId: string) => Message,
    answers: () => Promise<readonly Reply[] | undefined>,
  ): Promise<Reply> {
    const commandId = randomUUID();
    await send(job(commandId));
    for (let pause = 50, end = Date.now() + ANSWER_WITHIN; Date.now() < end; pause = Math.min(1000, pause * 1.5)) {
      await setTimeout(pause);
      const answer = (await answers())?.find((each) => each.commandId === commandId);
      if (answer) return answer;
    }
    throw new Error(
      "The service has not answered; it may yet carry the command out. Read the worker's log, and check that its " +
        'subnets reach DynamoDB, Secrets Manager, EventBridge and SQS.',
    );
  }

  const submit = (id: string, command: Command): Promise<Answer> =>
    ask(
      (commandId) => ({ cause: 'command', credential: id, commandId, command }),
      async () => (await entry(id)).state.journal.answers,
    );

  let scan: ReturnType<typeof everything> | undefined;
  const memberships: Memberships = {
    list: async () =>
      [...(await (scan ??= everything(table))).memberships].map(([id, { definition, state }]) => {
        const membership = definition ?? state.last ?? { member: id, group: '' };
        const [member, group] = [membership.member, groupOf(membership)];
        return { id, member, group, state, stage: !definition ? 'withdrawn' : state.last ? 'applied' : 'pending' };
      }),
    submit: (membership, command) =>
      ask(
        (id) => ({ cause: 'command', membership, command: { ...command, id } }),
        async () => (await new DynamoMemberships(table).read(membership))?.state.answers,
      ),
  };

  async function read(id: string, version: VersionName = 'current'): Promise<Version | undefined> {
    const { state } = await entry(id);
    const secret = (lastPlace(state) ?? state.current.verified)?.secret;
    return secret === undefined ? undefined : store.read(secret, version);
  }

  let requester: Promise<Requester> | undefined;
  return {
    kind: 'deployed',
    privateVariables: [],
    isMidChange: () => false,
    parallel: async () => {
      const groups = groupsOf((await (scan ??= everything(table))).credentials);
      return { most: MOST_AT_ONCE, groupOf: (id) => groups.get(id) ?? 'alone' };
    },
    requester: () => (requester ??= awsRequester()),
    credentials: async () => [...(await (scan ??= everything(table))).credentials.keys()].sort(),
    memberships,
    importKey: () =>
      Promise.reject(
        new UsageError('import-key is for a config with "store:". A stack reads its keys from Secrets Manager.'),
      ),
    entry,
    submit,
    read,
    deliver: () => Promise.resolve([]),
    diagnose: async (id) => (await submit(id, { kind: 'doctor' })).findings ?? [],
    async import(id, { fields, username, password }, attribution) {
      const { definition, state } = await entry(id);
      const [adopted, verified] = [lastPlace(state), state.current.verified];
      if (!definition || !adopted || !verified)
        throw new Error('It has not been deployed yet. Store the credential in a secret, and name that in the config.');
      if (definition.master?.mode === 'follow')
        throw new Error('Keyturn only follows this master, and does not write its secret.');
      const login = { username: username ?? verified.username, password };
      const text = importedText((await read(id))?.text, fields, login, adopted.coordinates, definition);
      const versionId = randomUUID();
      await store.stage(adopted.secret, { id: versionId, text });
      return submit(id, { kind: 'import', versionId, ...attribution });
    },
  };
}

/** Falls back on the user of this machine if STS cannot be reached. */
function awsRequester(): Promise<Requester> {
  return new STSClient(CLIENT_CONFIG)
    .send(new GetCallerIdentityCommand({}), { abortSignal: AbortSignal.timeout(IDENTITY_WITHIN) })
    .then(({ Arn = '' }): Requester => ({ type: 'aws', arn: Arn.slice(0, 300) }), osRequester);
}

async function findService(StackName: string) {
  const { Stacks = [] } = await new CloudFormationClient(CLIENT_CONFIG)
    .send(new DescribeStacksCommand({ StackName }))
    .catch((error: unknown) => {
      const hint =
        'A config without "store:" describes a deployed stack; check the name, the AWS credentials and the Region.';
      throw new (errorName(error) === 'ValidationError' ? UsageError : Error)(
        `Cannot find the stack ${StackName}: ${messageOf(error)}. ${hint}`,
      );
    });
  const outputs = (name: string) =>
    (Stacks[0]?.Outputs ?? []).filter(({ OutputKey = '' }) => new RegExp(`${name}[0-9A-F]{8}$`).test(OutputKey));
  const output = (name: string) => {
    const [first, second] = outputs(name);
    if (first?.OutputValue && !second) return first.OutputValue;
    throw new UsageError(
      `The stack ${StackName} has ${first ? 'more than one' : 'no'} Rotator. Name a stack that has exactly one.`,
    );
  };
  return {
    tableName: output('LedgerTableName'),
    queueUrl: output('JobQueueUrl'),
    resetQueueUrl: outputs('ResetQueueUrl')[0]?.OutputValue,
  };
}
