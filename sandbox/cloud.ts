import type { Target } from '@aws-sdk/client-eventbridge';
import { messageOf } from '../shared/schema/errors.js';
import { CacheUsers } from './aws/cache-users.js';
import { CloudWatch } from './aws/cloudwatch.js';
import type { DynamoDb } from './aws/dynamodb.js';
import { Ecs } from './aws/ecs.js';
import { Eks } from './aws/eks.js';
import { EventBridge, type BusEvent, type Rule } from './aws/eventbridge.js';
import { Gateway } from './aws/gateway.js';
import { Iam, type PolicyEvaluator } from './aws/iam.js';
import { Logs } from './aws/logs.js';
import { Rds } from './aws/rds.js';
import { Scheduler, type ScheduleTarget } from './aws/scheduler.js';
import { SecretsManager } from './aws/secrets-manager.js';
import { Sqs } from './aws/sqs.js';
import { sts } from './aws/sts.js';
import type { Host } from './lambda/instance.js';
import { invokeService } from './lambda/invoke-api.js';
import { Lambda } from './lambda/lambda.js';

/** Holds the stand-in for each AWS service, and connects them: for example, it delivers a rule's event to its queue. */
export class Cloud {
  /** Stands in for S3: for the `s3://` URL of each uploaded zip, the folder that it was unpacked into. */
  readonly uploadedCode = new Map<string, string>();
  readonly iam: Iam;
  readonly logs = new Logs();
  readonly sqs: Sqs;
  readonly events: EventBridge;
  readonly secrets: SecretsManager;
  readonly rds: Rds;
  readonly ecs: Ecs;
  readonly eks: Eks;
  readonly elasticache: CacheUsers;
  readonly memorydb: CacheUsers;
  readonly lambda: Lambda;
  readonly scheduler: Scheduler;
  readonly cloudWatch: CloudWatch;
  readonly gateway: Gateway;
  /** The ingress rules of all security groups, by their ids. They let nothing in, and keep nothing out. */
  readonly ingressRules = new Map<string, object>();

  constructor(
    readonly host: Host,
    readonly dynamoDb: DynamoDb,
    evaluate: PolicyEvaluator | undefined,
  ) {
    const { time } = host;
    this.iam = new Iam(evaluate);
    this.sqs = new Sqs(time, () => host.endpoint());
    this.events = new EventBridge(time, (rule, target, event) => this.logged(this.toRuleTarget(rule, target, event)));
    this.secrets = new SecretsManager(time, this.events, {
      authorize: (resource, secretArn) =>
        this.iam.require('secretsmanager.amazonaws.com', [
          { action: 'lambda:InvokeFunction', resource, context: { 'aws:SourceArn': secretArn } },
        ]),
      invoke: async (arn, event) => {
        const name = arn.split(':').at(-1) ?? arn;
        return this.lambda.functions.has(name)
          ? time.track(this.lambda.invoke(this.lambda.get(name), event))
          : { error: `Function not found: ${arn}` };
      },
    });
    this.rds = new Rds({ time, events: this.events, secrets: this.secrets });
    this.ecs = new Ecs(time, this.secrets);
    this.eks = new Eks(
      time,
      (key) => this.lambda.instances.find(({ accessKeyId }) => accessKeyId === key)?.settings.role,
    );
    this.elasticache = new CacheUsers(time, 'elasticache');
    this.memorydb = new CacheUsers(time, 'memorydb');
    this.scheduler = new Scheduler(time, (target) => this.logged(this.toScheduleTarget(target)));
    this.cloudWatch = new CloudWatch(time);
    const log: Host['log'] = (functionName, line) => {
      this.cloudWatch.readLog(line);
      host.log(functionName, line);
    };
    this.lambda = new Lambda({ ...host, log }, (arn, body) =>
      this.sqs.queues.get(arn.split(':').at(-1) ?? '')?.send(body),
    );
    const services = {
      secretsmanager: this.secrets,
      dynamodb: dynamoDb,
      events: this.events,
      sqs: this.sqs,
      rds: this.rds,
      ecs: this.ecs,
      eks: this.eks,
      elasticache: this.elasticache,
      memorydb: this.memorydb,
      lambda: invokeService(this.lambda, time),
      logs: this.logs,
      sts,
    };
    this.gateway = new Gateway(services, this.iam, (key) =>
      this.lambda.instances.find(({ accessKeyId }) => accessKeyId === key),
    );
  }

  private async toRuleTarget(rule: Rule, { Arn = '', RoleArn }: Target, event: BusEvent): Promise<void> {
    await this.deliver(RoleArn ?? 'events.amazonaws.com', Arn, event, { 'aws:SourceArn': rule.arn });
  }

  private async toScheduleTarget({ Arn, RoleArn, Input }: ScheduleTarget): Promise<void> {
    await this.deliver(RoleArn, Arn, JSON.parse(Input), {});
  }

  private async deliver(
    principal: string,
    arn: string,
    payload: unknown,
    context: Record<string, string>,
  ): Promise<void> {
    const service = arn.split(':')[2];
    if (service === 'logs') {
      await this.iam.require(principal, [
        { action: 'logs:PutLogEvents', resource: `${arn}:log-stream:events`, context },
      ]);
      return void this.logs.events.push({ group: arn.split(':').at(-1) ?? '', event: payload });
    }
    const action =
      service === 'sqs' ? 'sqs:SendMessage' : service === 'lambda' ? 'lambda:InvokeFunction' : 'events:PutEvents';
    await this.iam.require(principal, [{ action, resource: arn, context }]);
    if (service === 'sqs') this.sqs.get(arn).send(JSON.stringify(payload));
    else if (service === 'lambda') this.lambda.invokeAsync(arn, payload);
    else this.events.route(arn, payload as BusEvent);
  }

  private logged(delivery: Promise<void>): Promise<void> {
    return delivery.catch((error: unknown) => {
      this.host.log(
        'sandbox',
        JSON.stringify({ level: 'ERROR', message: 'A delivery failed', error: messageOf(error) }),
      );
    });
  }
}
