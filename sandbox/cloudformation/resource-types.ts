/**
 * The resource types that the sandbox can deploy, each with a function that creates or updates a resource. When a
 * resource's properties change, the function runs again with the same physical name. So the sandbox never replaces a
 * resource of these types, even where CloudFormation would.
 */
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Target } from '@aws-sdk/client-eventbridge';
import { arnOf } from '../account.js';
import type { AlarmProperties } from '../aws/cloudwatch.js';
import type { AccessEntry } from '../aws/eks.js';
import { busArn, checkTarget } from '../aws/eventbridge.js';
import type { ScheduleTarget } from '../aws/scheduler.js';
import { tagMap } from '../aws/secrets-manager.js';
import type { Input } from '../aws/service.js';
import type { Cloud } from '../cloud.js';
import type { Handle } from './intrinsics.js';

export interface Deployed extends Handle {
  readonly remove?: () => unknown;
}

export interface Placement {
  readonly cloud: Cloud;
  /** The resource's physical name, which stays the same across updates. */
  readonly name: string;
  /** The folder that CDK synthesized into. It holds the assets, such as the functions' code. */
  readonly assembly: string;
  readonly isUpdate: boolean;
}

type Put = (properties: never, placement: Placement) => Deployed | Promise<Deployed>;
type Policy = { PolicyName?: string; PolicyDocument: { Statement: object[] } };

/** For a type that the sandbox accepts and does not simulate. The resource gets a name and an ARN, and does nothing. */
const inert =
  (service: string, prefix: string, ...attributes: string[]): Put =>
  (_, { name }) => ({
    ref: service === 'sns' ? arnOf(service, name) : name,
    attributes: { Arn: arnOf(service, prefix + name), ...Object.fromEntries(attributes.map((key) => [key, name])) },
  });

export const RESOURCE_TYPES: Record<string, Put> = {
  'AWS::CloudWatch::Dashboard': inert('cloudwatch', 'dashboard/'),
  'AWS::EC2::SecurityGroup': inert('ec2', 'security-group/', 'GroupId'),
  'AWS::EC2::SecurityGroupEgress': inert('ec2', 'security-group-rule/'),
  'AWS::EC2::VPCEndpoint': inert('ec2', 'vpc-endpoint/'),
  'AWS::ECS::Cluster': inert('ecs', 'cluster/'),
  'AWS::KMS::Key': inert('kms', 'key/'),
  'AWS::Scheduler::ScheduleGroup': inert('scheduler', 'schedule-group/'),
  'AWS::SNS::Topic': inert('sns', ''),

  'AWS::CloudWatch::Alarm': (alarm: AlarmProperties, { cloud, name, isUpdate }) => {
    if (!isUpdate) cloud.cloudWatch.addAlarm(name, alarm);
    return { ref: name, attributes: { Arn: arnOf('cloudwatch', `alarm:${name}`) } };
  },
  'AWS::EC2::SecurityGroupIngress': (properties: Input, { cloud: { ingressRules }, name }) => {
    const rule = { ...properties, Description: undefined };
    if ([...ingressRules].some(([other, known]) => other !== name && isDeepStrictEqual(known, rule)))
      throw new Error('InvalidPermission.Duplicate: the specified rule already exists.');
    ingressRules.set(name, rule);
    return { ref: name, remove: () => ingressRules.delete(name) };
  },

  'AWS::IAM::Role': ({ Policies = [] }: { Policies?: Policy[] }, { cloud: { iam }, name, isUpdate }) => {
    if (!isUpdate) iam.roles.set(name, { inline: new Map(), managed: new Map() });
    for (const policy of Policies) iam.attach(name, 'inline', policy.PolicyName ?? '', policy.PolicyDocument);
    return { ref: name, attributes: { Arn: arnOf('iam', `role/${name}`) }, remove: () => iam.roles.delete(name) };
  },
  'AWS::IAM::Policy': (policy: Policy & { Roles: string[] }, { cloud }) =>
    attach(cloud, 'inline', policy.PolicyName ?? '', policy),
  'AWS::IAM::ManagedPolicy': (policy: Policy & { Roles: string[] }, { cloud, name }) =>
    attach(cloud, 'managed', name, policy),

  'AWS::SecretsManager::Secret': (
    properties: {
      Name?: string;
      SecretString?: string;
      GenerateSecretString?: object;
      KmsKeyId?: string;
      Tags?: [];
      ReplicaRegions?: { Region: string }[];
    },
    { cloud: { secrets }, name, isUpdate },
  ) => {
    if (properties.GenerateSecretString) throw new Error('The sandbox does not generate secret values.');
    const secret = isUpdate ? secrets.get(properties.Name ?? name) : secrets.create(properties.Name ?? name);
    if (properties.SecretString !== undefined) secret.put(properties.SecretString);
    Object.assign(secret, { kmsKeyId: properties.KmsKeyId, tags: tagMap(properties.Tags ?? []) });
    const regions = properties.ReplicaRegions?.map(({ Region }) => Region) ?? [];
    secret.replicas = Object.fromEntries(regions.map((region) => [region, secret.replicas[region] ?? 'InSync']));
    return { ref: secret.arn, remove: () => secrets.secrets.delete(secret.name) };
  },

  'AWS::SecretsManager::RotationSchedule': async (
    {
      RotateImmediatelyOnUpdate: RotateImmediately,
      ...request
    }: { SecretId: string; RotateImmediatelyOnUpdate?: boolean },
    { cloud: { secrets } },
  ) => {
    await secrets.call('RotateSecret', { ...request, RotateImmediately });
    const { arn: SecretId } = secrets.get(request.SecretId);
    return { ref: SecretId, remove: () => secrets.call('CancelRotateSecret', { SecretId }) };
  },
  'AWS::DynamoDB::Table': async (properties: Input & { SSESpecification?: { KMSMasterKeyId?: string } }, placement) => {
    const { cloud, name: TableName, isUpdate } = placement;
    const { KeySchema, AttributeDefinitions, GlobalSecondaryIndexes, BillingMode, SSESpecification } = properties;
    if (SSESpecification?.KMSMasterKeyId) cloud.dynamoDb.keys.set(TableName, SSESpecification.KMSMasterKeyId);
    if (!isUpdate)
      await cloud.dynamoDb.call('CreateTable', {
        TableName,
        KeySchema,
        AttributeDefinitions,
        GlobalSecondaryIndexes,
        BillingMode,
      });
    const remove = () => cloud.host.time.track(cloud.dynamoDb.call('DeleteTable', { TableName }));
    return { ref: TableName, attributes: { Arn: arnOf('dynamodb', `table/${TableName}`) }, remove };
  },

  'AWS::SQS::Queue': (
    properties: {
      VisibilityTimeout?: number;
      RedrivePolicy?: { deadLetterTargetArn: string; maxReceiveCount: number };
    },
    { cloud: { sqs }, name },
  ) => {
    const { VisibilityTimeout = 30, RedrivePolicy: redrive } = properties;
    const queue = sqs.create(name);
    queue.visibilitySeconds = VisibilityTimeout;
    queue.redrive = redrive && {
      queue: sqs.get(redrive.deadLetterTargetArn),
      maxReceiveCount: redrive.maxReceiveCount,
    };
    return { ref: queue.url, attributes: { Arn: queue.arn, QueueName: name }, remove: () => sqs.queues.delete(name) };
  },
  'AWS::SQS::QueuePolicy': ({ Queues, PolicyDocument }: Policy & { Queues: [string] }, { cloud, name }) => ({
    ref: name,
    remove: cloud.iam.addResourcePolicy(cloud.sqs.get(Queues[0]).arn, name, PolicyDocument.Statement),
  }),

  'AWS::Events::EventBus': ({ Name }: { Name: string }, { cloud: { events }, isUpdate }) => {
    if (!isUpdate && events.buses.has(Name)) throw new Error(`The event bus ${Name} already exists.`);
    if (!isUpdate) events.buses.set(Name, new Map());
    return { ref: Name, attributes: { Arn: busArn(Name), Name }, remove: () => events.buses.delete(Name) };
  },
  'AWS::Events::Rule': (
    {
      EventBusName,
      EventPattern,
      State,
      Targets = [],
    }: { EventBusName?: string; EventPattern: object; State: string; Targets?: Target[] },
    { cloud: { events }, name },
  ) => {
    Targets.forEach(checkTarget);
    const rule = Object.assign(events.putRule(EventBusName, name, EventPattern, State), { targets: Targets });
    return { ref: name, attributes: { Arn: rule.arn }, remove: () => events.rulesOf(EventBusName).delete(name) };
  },

  'AWS::ECS::TaskDefinition': (
    { ContainerDefinitions }: { ContainerDefinitions: { Secrets?: [] }[] },
    { cloud, name },
  ) => {
    cloud.ecs.taskSecrets.set(
      name,
      ContainerDefinitions.flatMap(({ Secrets = [] }) => Secrets),
    );
    return { ref: name };
  },
  'AWS::ECS::Service': (
    { Cluster, TaskDefinition }: { Cluster: string; TaskDefinition: string },
    { cloud: { ecs }, name },
  ) => {
    const { arn } = ecs.create(Cluster, name, TaskDefinition);
    return { ref: arn, attributes: { Name: name, ServiceArn: arn }, remove: () => ecs.services.delete(arn) };
  },

  'AWS::EKS::AccessEntry': (entry: AccessEntry, { cloud: { eks }, name }) => ({
    ref: name,
    remove: eks.putAccessEntry(name, entry),
  }),

  'AWS::Scheduler::Schedule': (
    properties: {
      ScheduleExpression: string;
      ScheduleExpressionTimezone?: string;
      FlexibleTimeWindow: { MaximumWindowInMinutes?: number };
      StartDate?: string;
      Target: ScheduleTarget;
    },
    { cloud: { scheduler }, name },
  ) => {
    const {
      ScheduleExpression: expression,
      ScheduleExpressionTimezone: timeZone,
      FlexibleTimeWindow: window,
    } = properties;
    if (properties.StartDate) throw new Error('The sandbox does not know StartDate.');
    scheduler.put(name, { expression, timeZone, windowMinutes: window.MaximumWindowInMinutes }, properties.Target);
    return { ref: name, remove: () => scheduler.timers.delete(name) };
  },

  'AWS::Logs::LogGroup': (_, { cloud: { logs }, name }) => {
    logs.groups.add(name);
    return {
      ref: name,
      attributes: { Arn: arnOf('logs', `log-group:${name}:*`) },
      remove: () => logs.groups.delete(name),
    };
  },
  'AWS::Logs::ResourcePolicy': ({ PolicyDocument }: { PolicyDocument: string }, { cloud, name }) => {
    const { Statement } = JSON.parse(PolicyDocument) as { Statement: { Resource: string }[] };
    const stream = Statement[0]?.Resource.replace(/\*$/, 'log-stream:events') ?? '';
    return { ref: name, remove: cloud.iam.addResourcePolicy(stream, name, Statement) };
  },

  'AWS::Lambda::Function': (
    properties: {
      Code: { S3Bucket?: string; S3Key?: string };
      Handler: string;
      Role: string;
      Timeout?: number;
      MemorySize?: number;
      Environment?: { Variables: Record<string, string> };
      DeadLetterConfig?: { TargetArn: string };
    },
    { cloud: { lambda, uploadedCode }, name, assembly },
  ) => {
    const {
      Code,
      Handler: handler,
      Role: role,
      Timeout: timeoutSeconds = 3,
      Environment,
      DeadLetterConfig,
    } = properties;
    if (!Code.S3Key) throw new Error('The sandbox runs only code from assets.');
    const url = `s3://${Code.S3Bucket}/${Code.S3Key}`;
    const folder = assembly ? join(assembly, `asset.${Code.S3Key.replace(/\.zip$/, '')}`) : uploadedCode.get(url);
    if (folder === undefined) throw new Error(`NoSuchKey: nothing was uploaded to ${url}.`);
    const environment = Environment?.Variables ?? {};
    lambda.functions.set(name, {
      name,
      folder,
      handler,
      role,
      timeoutSeconds,
      memoryMegabytes: properties.MemorySize ?? 128,
      environment,
      deadLetterArn: DeadLetterConfig?.TargetArn,
    });
    return {
      ref: name,
      attributes: { Arn: arnOf('lambda', `function:${name}`) },
      remove: () => lambda.functions.delete(name),
    };
  },
  'AWS::Lambda::Permission': (
    {
      Action,
      FunctionName,
      Principal,
      SourceArn,
    }: { Action: string; FunctionName: string; Principal: string; SourceArn?: string },
    { cloud, name },
  ) => {
    const Resource = arnOf('lambda', `function:${cloud.lambda.get(FunctionName).name}`);
    const condition = SourceArn && { Condition: { ArnLike: { 'aws:SourceArn': SourceArn } } };
    const statement = { Effect: 'Allow', Principal: { Service: Principal }, Action, Resource, ...condition };
    return { ref: name, remove: cloud.iam.addResourcePolicy(Resource, name, [statement]) };
  },
  'AWS::Lambda::EventSourceMapping': async (
    properties: {
      EventSourceArn: string;
      FunctionName: string;
      BatchSize?: number;
      ScalingConfig?: { MaximumConcurrency: number };
      FunctionResponseTypes?: string[];
    },
    { cloud: { lambda, sqs, iam }, name },
  ) => {
    const {
      FunctionName: functionId,
      BatchSize: batchSize = 10,
      ScalingConfig,
      FunctionResponseTypes = [],
    } = properties;
    const queue = sqs.get(properties.EventSourceArn);
    const { role, timeoutSeconds } = lambda.get(functionId);
    if (queue.visibilitySeconds < timeoutSeconds)
      throw new Error("The queue's visibility timeout is less than the function's timeout.");
    const actions = ['ReceiveMessage', 'DeleteMessage', 'GetQueueAttributes'];
    await iam.require(
      role,
      actions.map((action) => ({ action: `sqs:${action}`, resource: queue.arn })),
    );
    const reportsFailures = FunctionResponseTypes.includes('ReportBatchItemFailures');
    const maxConcurrency = ScalingConfig?.MaximumConcurrency ?? 2;
    lambda.mappings.set(name, { queue, functionId, batchSize, maxConcurrency, reportsFailures, running: 0 });
    return { ref: name, remove: () => lambda.mappings.delete(name) };
  },
};

function attach(
  { iam }: Cloud,
  kind: 'inline' | 'managed',
  name: string,
  policy: Policy & { Roles: string[] },
): Deployed {
  for (const role of policy.Roles) iam.attach(role, kind, name, policy.PolicyDocument);
  return { ref: name, remove: () => policy.Roles.map((role) => iam.role(role)[kind].delete(name)) };
}
