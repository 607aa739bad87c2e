import { CfnOutput, Stack } from 'aws-cdk-lib';
import type { Alarm, Dashboard, Metric, MetricOptions } from 'aws-cdk-lib/aws-cloudwatch';
import type { ISecurityGroup } from 'aws-cdk-lib/aws-ec2';
import type { IEventBus } from 'aws-cdk-lib/aws-events';
import { Grant, PermissionsBoundary, type IGrantable, type IRole } from 'aws-cdk-lib/aws-iam';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import { RetentionDays } from 'aws-cdk-lib/aws-logs';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import type { Construct } from 'constructs';
import { DETAIL_TYPE, METRIC } from '../shared/schema/names.js';
import { Database, type DatabaseOptions } from './database.js';
import type { ImportedRotatorOptions, RotatorProps } from './options/rotator-props.js';
import { EventArchive } from './private/event-archive.js';
import { ImportedService } from './private/imported-service.js';
import { keyturnMetric, Monitoring } from './private/monitoring.js';
import { Network } from './private/network.js';
import { checkRotatorProps, warnOfBusName } from './private/rotator-checks.js';
import { RotatorInternals } from './private/rotator-internals.js';
import { Service } from './private/service.js';
import { Misuse } from './private/validate.js';
import { WorkerAccess } from './private/worker-access.js';
import { EventSource } from './subscription.js';

/** Marks the props that `fromDeploymentName` passes to the constructor. */
const IMPORTED = Symbol('imported');

/**
 * The rotation service: its functions, queues, table and alarms. One rotator serves any number of databases that its
 * VPC can reach, and they may be declared in any stack.
 */
export class Rotator extends EventSource {
  readonly deploymentName: string;
  /** The bus to which Keyturn publishes its events. */
  readonly eventBus: IEventBus;
  /**
   * The bus to send `Rotation Requested` events to. It is the same as `eventBus`, unless you gave a bus of your own.
   */
  readonly requestBus: IEventBus;
  /** Holds the jobs that could not be handled. SQS can redrive them. */
  readonly deadLetterQueue: IQueue;
  /** Holds the requests and other events that could not be turned into jobs. */
  readonly undeliveredQueue: IQueue;
  readonly workerRole: IRole;
  /**
   * The worker's security group. If another tool manages a database's security groups, let this group in there.
   * Undefined if the rotator has no VPC.
   */
  readonly workerSecurityGroup: ISecurityGroup | undefined;
  readonly encryptionKey: IKey | undefined;
  /** @internal */
  readonly _internals: RotatorInternals;
  private monitoring: Monitoring | undefined;

  /**
   * A rotator that another app or Stage has deployed in this account and Region. Declare databases, users, memberships
   * and subscriptions on it as usual. Nothing is looked up: the stack imports the rotator's exports when it is deployed.
   */
  static fromDeploymentName(
    scope: Construct,
    id: string,
    deploymentName: string,
    options: ImportedRotatorOptions = {},
  ): Rotator {
    const props = { deploymentName, secretNamePrefixes: options.secretNamePrefixes, [IMPORTED]: options };
    return new Rotator(scope, id, props);
  }

  constructor(scope: Construct, id: string, props: RotatorProps = {}) {
    super(scope, id);
    const deployment = props.deploymentName ?? Stack.of(this).stackName;
    checkRotatorProps(this, props, deployment);
    const imported = (props as { [IMPORTED]?: ImportedRotatorOptions })[IMPORTED];
    this._internals = imported ? this.importService(deployment, imported) : this.addService(deployment, props);

    const { service } = this._internals;
    this.deploymentName = deployment;
    this.eventBus = service.eventBus;
    this.requestBus = service.requestBus;
    this.deadLetterQueue = service.deadLetterQueue;
    this.undeliveredQueue = service.undeliveredQueue;
    this.workerRole = service.workerRole;
    this.workerSecurityGroup = service.workerSecurityGroup;
    this.encryptionKey = service.encryptionKey;
  }

  get alarms(): Readonly<Record<'failed' | 'overdue' | 'deadLetters', Alarm>> {
    return this.ownMonitoring().alarms;
  }

  get dashboard(): Dashboard {
    return this.ownMonitoring().dashboard;
  }

  /** Declares a database in the rotator's own stack. To declare one in another stack, use `new Database(...)`. */
  addDatabase(key: string, options: DatabaseOptions): Database {
    return new Database(this, `Database-${key}`, { ...options, rotator: this, key });
  }

  /**
   * Puts the rule that lets the worker into a security group in the stack of `scope`. Use it when databases in several
   * stacks have the same group and port. They share one rule, which otherwise goes in the first of those stacks.
   * It must be the rotator's stack or a later one, since the rule refers to the worker's group.
   */
  allowWorkerInto(scope: Construct, securityGroup: ISecurityGroup, port: number): void {
    this._internals.allowWorkerInto(scope, [securityGroup], port, true);
  }

  /** Lets the grantee send `Rotation Requested`, for any credential of this rotator. */
  grantRequest(grantee: IGrantable): Grant {
    return Grant.addToPrincipal({
      grantee,
      actions: ['events:PutEvents'],
      resourceArns: [this.requestBus.eventBusArn],
      conditions: { StringEquals: { 'events:detail-type': DETAIL_TYPE.requested } },
    });
  }

  /** How many times a credential changed. */
  metricChanged(options?: MetricOptions): Metric {
    return keyturnMetric(this.deploymentName, METRIC.changed, options);
  }

  /** How many failures Keyturn reported. */
  metricFailed(options?: MetricOptions): Metric {
    return keyturnMetric(this.deploymentName, METRIC.failed, options);
  }

  /** How many times Keyturn found that a password had been changed behind its back. */
  metricDrift(options?: MetricOptions): Metric {
    return keyturnMetric(this.deploymentName, METRIC.drift, options);
  }

  /** How many credentials have a scheduled rotation or a retirement that is over an hour late. */
  metricOverdue(options?: MetricOptions): Metric {
    return keyturnMetric(this.deploymentName, METRIC.overdue, { statistic: 'Maximum', ...options });
  }

  protected get events() {
    return { bus: this.eventBus, filter: { deployment: this.deploymentName } };
  }

  private addService(deployment: string, props: RotatorProps): RotatorInternals {
    const { vpc, encryptionKey, secretNamePrefixes: prefixes = [], maxConcurrency = 4 } = props;
    const sameName = Stack.of(this)
      .node.findAll()
      .find((other) => other instanceof Rotator && other.deploymentName === deployment);
    if (sameName)
      throw new Misuse(this, `${sameName.node.path} has the same name, and so the same secrets; set deploymentName.`);
    warnOfBusName(this, props);
    if (props.permissionsBoundary) PermissionsBoundary.of(this).apply(props.permissionsBoundary);

    const service = new Service(this, 'Service', {
      deployment,
      network: vpc && new Network(this, 'Network', { ...props, vpc }),
      encryptionKey,
      eventBus: props.eventBus,
      requestBusName: props.requestBusName,
      isExported: props.exported ?? true,
      logRetention: props.logRetention ?? RetentionDays.THREE_MONTHS,
      maxConcurrency,
    });
    const access = new WorkerAccess(service.workerRole, { prefixes, key: encryptionKey });
    access.grantOwnSecrets(deployment);
    if (props.secretsManagerRotation) service.rotationFunction();
    this.monitoring = new Monitoring(this, 'Monitoring', service, props.alarmTopic);
    const archive = props.archiveEvents ? new EventArchive(this, 'Archive', service) : undefined;
    this.addOutputs(service, archive);
    return new RotatorInternals(service, access);
  }

  private importService(deployment: string, options: ImportedRotatorOptions): RotatorInternals {
    const { secretNamePrefixes: prefixes = [] } = options;
    const service = new ImportedService(this, 'Service', deployment, options);
    const { workerRole, encryptionKey: key, policySuffix } = service;
    return new RotatorInternals(service, new WorkerAccess(workerRole, { prefixes, key, policySuffix }));
  }

  private ownMonitoring(): Monitoring {
    if (this.monitoring) return this.monitoring;
    throw new Misuse(
      this,
      'the alarms and the dashboard are in the app that deploys the rotator; use its metrics here.',
    );
  }

  private addOutputs(service: Service, archive: EventArchive | undefined): void {
    const outputs = {
      EventBusName: service.eventBus.eventBusName,
      RequestBusName: service.requestBus.eventBusName,
      LedgerTableName: service.ledger.tableName,
      JobQueueUrl: service.jobQueue.queueUrl,
      ResetQueueUrl: service.resetQueue.queueUrl,
      DeadLetterQueueUrl: service.deadLetterQueue.queueUrl,
      UndeliveredQueueUrl: service.undeliveredQueue.queueUrl,
      EventArchiveName: archive?.logGroup.logGroupName,
      WorkerSecurityGroupId: service.workerSecurityGroup?.securityGroupId,
    };
    for (const [name, value] of Object.entries(outputs)) if (value !== undefined) new CfnOutput(this, name, { value });
  }
}

declare module './private/parent-types.js' {
  interface ParentTypes {
    rotator: Rotator;
  }
}
