import { Duration, Stack, Tokenization } from 'aws-cdk-lib';
import type { Table } from 'aws-cdk-lib/aws-dynamodb';
import type { ISecurityGroup } from 'aws-cdk-lib/aws-ec2';
import { EventBus, Rule, type IEventBus, type RuleProps } from 'aws-cdk-lib/aws-events';
import { LambdaFunction } from 'aws-cdk-lib/aws-events-targets';
import { ServicePrincipal, type IRole } from 'aws-cdk-lib/aws-iam';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import { SqsEventSource } from 'aws-cdk-lib/aws-lambda-event-sources';
import type { RetentionDays } from 'aws-cdk-lib/aws-logs';
import { Queue, QueueEncryption, type QueueProps } from 'aws-cdk-lib/aws-sqs';
import { Construct, type IDependable } from 'constructs';
import {
  BATCH_SIZE,
  DETAIL_TYPE,
  ENV,
  LABEL_EVENT,
  LEDGER,
  SWEEP_INPUT,
  type EndpointName,
} from '../../shared/schema/names.js';
import { acknowledge } from './acknowledge.js';
import { Exports, keepCdkExports } from './exports.js';
import { HandlerFunction, type HandlerFunctionProps } from './handler-function.js';
import type { IngressRules } from './ingress-rules.js';
import { keyArnOf, keyThrough } from './keys.js';
import { ledgerTable } from './ledger-table.js';
import type { Network } from './network.js';
import { RdsFollower } from './rds-follower.js';
import type { ServiceHandle } from './rotator-internals.js';
import { addSchedule, Timers } from './timers.js';

export interface ServiceProps {
  readonly deployment: string;
  readonly network: Network | undefined;
  readonly encryptionKey: IKey | undefined;
  readonly eventBus: IEventBus | undefined;
  readonly requestBusName: string | undefined;
  readonly isExported: boolean;
  readonly logRetention: RetentionDays;
  readonly maxConcurrency: number;
}

/** The time limit of every function. A job's lease on a credential ends with its function, so no lease is longer. */
const TIMEOUT = Duration.seconds(60);
const VISIBILITY = Duration.seconds(90);
/**
 * A job is delivered again, with growing pauses, while its credential is busy or the ledger is down. This many
 * deliveries take about three hours, after which the job goes to the dead-letter queue.
 */
const MAX_RECEIVES = 40;

/**
 * The queues, the ledger, the buses and the functions, wired together. Nothing here refers to a credential, so
 * credentials can be in other stacks.
 */
export class Service extends Construct implements ServiceHandle {
  readonly deployment: string;
  readonly ledger: Table;
  readonly jobQueue: Queue;
  /** Resets have a queue of their own, with workers of their own, so that no backlog of jobs holds one up. */
  readonly resetQueue: Queue;
  readonly deadLetterQueue: Queue;
  readonly undeliveredQueue: Queue;
  readonly requestBus: IEventBus;
  readonly eventBus: IEventBus;
  readonly worker: HandlerFunction;
  readonly dispatch: HandlerFunction;
  readonly resource: HandlerFunction;
  readonly workerRole: IRole;
  readonly workerSecurityGroup: ISecurityGroup | undefined;
  readonly encryptionKey: IKey | undefined;
  readonly serviceToken: string;
  readonly jobQueueArn: string;
  readonly schedules: Timers;
  readonly ingress: IngressRules | undefined;
  readonly ready: IDependable[];
  private readonly rds: RdsFollower;
  private readonly exports: Exports | undefined;

  constructor(
    scope: Construct,
    id: string,
    private readonly props: ServiceProps,
  ) {
    super(scope, id);
    const { network } = props;
    this.deployment = props.deployment;
    this.encryptionKey = props.encryptionKey;
    this.workerSecurityGroup = network?.securityGroups[0];
    this.ingress = network?.ingress;
    this.ledger = ledgerTable(this, props.encryptionKey);
    this.deadLetterQueue = this.queue('DeadLetters', { retentionPeriod: Duration.days(14) });
    const deadLetterQueue = { queue: this.deadLetterQueue, maxReceiveCount: MAX_RECEIVES };
    this.jobQueue = this.queue('Jobs', { deadLetterQueue });
    this.resetQueue = this.queue('Resets', { deadLetterQueue });
    this.jobQueueArn = this.jobQueue.queueArn;
    // SQS redrives only the messages that came from a queue, so all other sources have a queue of their own.
    this.undeliveredQueue = this.queue('Undelivered', { retentionPeriod: Duration.days(14) });
    acknowledge(this.undeliveredQueue, 'SQS3', 'It is a dead-letter queue itself.');
    this.requestBus = new EventBus(this, 'Bus', { eventBusName: props.requestBusName });
    this.eventBus = props.eventBus ?? this.requestBus;

    this.worker = this.addWorker();
    this.dispatch = this.addDispatch();
    this.resource = this.addResource();
    this.workerRole = this.worker.role;
    this.serviceToken = this.resource.function.functionArn;
    this.listen();
    const { jobQueue, undeliveredQueue, workerRole } = this;
    const { function: dispatch, role: dispatchRole } = this.dispatch;
    this.rds = new RdsFollower(this, { workerRole, dispatchRole, dispatch, undeliveredQueue });
    this.schedules = new Timers(this, 'Timers', { jobQueue, undeliveredQueue, dispatchArn: dispatch.functionArn });
    const sweep = addSchedule(this, 'Sweep', {
      home: this.schedules,
      schedule: { expression: 'rate(1 minute)' },
      arn: dispatch.functionArn,
      input: SWEEP_INPUT,
      description: 'Finds whatever is due',
    });
    this.ready = [this.worker.function, this.resource.function, sweep, ...(network?.ready ?? [])];
    this.exports = props.isExported ? this.addExports() : undefined;
    keepCdkExports(this, () => this.usedByOtherStacks());
  }

  needEndpoint(name: EndpointName): void {
    this.props.network?.endpoints.need(name);
  }

  followRds(): IDependable {
    this.needEndpoint('rds');
    return this.rds.follow();
  }

  followAnyRds(): IDependable {
    this.needEndpoint('rds');
    return this.rds.followAny();
  }

  /** The first call creates it. It does the same work as the worker, so it shares the worker's role and network. */
  rotationFunction(): IFunction {
    const known = this.node.tryFindChild('Steps') as HandlerFunction | undefined;
    if (known) return known.function;
    const steps = this.handler('Steps', {
      ...this.workerOptions(),
      bundle: 'steps',
      description: "Carries out Secrets Manager's four rotation steps",
      sharesWith: this.worker,
    });
    steps.allow(['dynamodb:Query'], [`${this.ledger.tableArn}/index/${LEDGER.secret.index}`]);
    steps.function.addPermission('SecretsManager', {
      principal: new ServicePrincipal('secretsmanager.amazonaws.com'),
      sourceAccount: Stack.of(this).account,
    });
    this.exports?.add({ 'RotationFunctionArn-needs-secretsManagerRotation': steps.function.functionArn });
    return steps.function;
  }

  private usedByOtherStacks(): (string | undefined)[] {
    const steps = this.node.tryFindChild('Steps') as HandlerFunction | undefined;
    return [
      this.serviceToken,
      this.workerRole.roleName,
      this.workerSecurityGroup?.securityGroupId,
      this.encryptionKey?.keyArn,
      this.jobQueueArn,
      this.schedules.groupName,
      this.schedules.roleArn,
      this.undeliveredQueue.queueArn,
      // The schedules of version 0.1.0 import this one.
      this.deadLetterQueue.queueArn,
      this.eventBus.eventBusName,
      steps?.function.functionArn,
    ];
  }

  private addExports(): Exports {
    const exports = new Exports(this, 'Exports', this.deployment);
    const keyArn = this.encryptionKey && keyArnOf(this.encryptionKey);
    const awsKey = Stack.of(this).formatArn({ service: 'kms', resource: 'alias/aws/secretsmanager' });
    exports.add({
      DeployFunctionArn: this.serviceToken,
      DispatchFunctionArn: this.dispatch.function.functionArn,
      DispatchRoleName: this.dispatch.role.roleName,
      WorkerRoleName: this.workerRole.roleName,
      JobQueueArn: this.jobQueueArn,
      DeadLetterQueueArn: this.deadLetterQueue.queueArn,
      UndeliveredQueueArn: this.undeliveredQueue.queueArn,
      EventBusArn: this.eventBus.eventBusArn,
      RequestBusArn: this.requestBus.eventBusArn,
      ScheduleGroupName: this.schedules.groupName,
      SchedulerRoleArn: this.schedules.roleArn,
      // Another app could not tell that the value is an alias, and would grant it in a way that IAM ignores.
      'SecretKeyArn-needs-encryptionKey-that-is-no-alias': keyArn?.includes(':alias/') ? undefined : (keyArn ?? awsKey),
      'WorkerGroupId-needs-vpc': this.workerSecurityGroup?.securityGroupId,
    });
    return exports;
  }

  private workerOptions() {
    const { network } = this.props;
    return {
      memorySize: 512,
      ...(network && { vpc: network.vpc, vpcSubnets: network.subnets, securityGroups: network.securityGroups }),
    };
  }

  private dispatchOn(id: string, rule: RuleProps): Rule {
    const target = new LambdaFunction(this.dispatch.function, { deadLetterQueue: this.undeliveredQueue });
    return new Rule(this, id, { ...rule, targets: [target] });
  }

  private listen(): void {
    this.dispatchOn('Requests', { eventBus: this.requestBus, eventPattern: { detailType: [DETAIL_TYPE.requested] } });
    this.dispatchOn('Labels', {
      eventPattern: {
        source: [LABEL_EVENT.source],
        detailType: [LABEL_EVENT.detailType],
        detail: { labelUpdated: ['AWSCURRENT'] },
      },
    });
  }

  private addWorker(): HandlerFunction {
    const { encryptionKey, maxConcurrency } = this.props;
    const worker = this.handler('Worker', {
      bundle: 'worker',
      description: 'Changes, verifies and announces database passwords',
      ...this.workerOptions(),
    });
    worker.function.addEnvironment(ENV.workers, Tokenization.stringifyNumber(maxConcurrency));
    if (encryptionKey) worker.function.addEnvironment(ENV.secretKeyArn, encryptionKey.keyArn);
    worker.allow(['dynamodb:GetItem', 'dynamodb:PutItem', 'dynamodb:UpdateItem'], [this.ledger.tableArn]);
    worker.allow(['events:PutEvents', 'events:DescribeEventBus'], [this.eventBus.eventBusArn]);
    worker.function.addEnvironment(ENV.resetQueueUrl, this.resetQueue.queueUrl);
    const source = { batchSize: BATCH_SIZE, maxConcurrency, reportBatchItemFailures: true };
    for (const queue of [this.jobQueue, this.resetQueue])
      worker.function.addEventSource(new SqsEventSource(queue, source));
    return worker;
  }

  private addDispatch(): HandlerFunction {
    const dispatch = this.handler('Dispatch', {
      bundle: 'dispatch',
      description: 'Turns events and the sweep into jobs',
      deadLetterQueue: this.undeliveredQueue,
    });
    const indexes = [LEDGER.wake, LEDGER.overdue, LEDGER.secret, LEDGER.server].map(
      ({ index }) => `${this.ledger.tableArn}/index/${index}`,
    );
    dispatch.allow(['dynamodb:Query'], indexes);
    dispatch.function.addEnvironment(ENV.resetQueueUrl, this.resetQueue.queueUrl);
    dispatch.allow(['sqs:SendMessage'], [this.jobQueue.queueArn, this.resetQueue.queueArn]);
    dispatch.allow(['events:PutEvents'], [this.eventBus.eventBusArn]);
    return dispatch;
  }

  private addResource(): HandlerFunction {
    const replies = this.queue('Replies', { retentionPeriod: Duration.hours(2) });
    acknowledge(replies, 'SQS3', 'A message here is worthless once CloudFormation has stopped waiting.');
    const resource = this.handler('Deploy', {
      bundle: 'resource',
      description: 'Answers CloudFormation when a credential works',
    });
    resource.function.addEnvironment(ENV.replyQueueUrl, replies.queueUrl);
    resource.allow(['dynamodb:GetItem', 'dynamodb:UpdateItem'], [this.ledger.tableArn]);
    resource.allow(['sqs:SendMessage'], [this.jobQueue.queueArn, replies.queueArn]);
    resource.allow(['events:DescribeEventBus'], [this.eventBus.eventBusArn]);
    resource.function.addEventSource(new SqsEventSource(replies, { batchSize: 10, reportBatchItemFailures: true }));
    return resource;
  }

  private handler(id: string, options: Omit<HandlerFunctionProps, 'retention'>): HandlerFunction {
    const handler = new HandlerFunction(this, id, {
      retention: this.props.logRetention,
      timeout: TIMEOUT,
      environment: {
        [ENV.deployment]: this.deployment,
        [ENV.ledgerTable]: this.ledger.tableName,
        [ENV.jobQueueUrl]: this.jobQueue.queueUrl,
        [ENV.eventBusArn]: this.eventBus.eventBusArn,
      },
      ...options,
    });
    if (this.encryptionKey && !options.sharesWith) {
      const { resource, conditions } = keyThrough(this, 'dynamodb', this.encryptionKey);
      handler.allow(['kms:Decrypt'], [resource], conditions);
    }
    return handler;
  }

  private queue(id: string, props: QueueProps): Queue {
    return new Queue(this, id, {
      encryption: QueueEncryption.SQS_MANAGED,
      enforceSSL: true,
      visibilityTimeout: VISIBILITY,
      ...props,
    });
  }
}
