/** A credential in one account, and an application in another that reads its secret and hears of its changes. */
import { Stack, type App } from 'aws-cdk-lib';
import { EventBus, Rule } from 'aws-cdk-lib/aws-events';
import * as targets from 'aws-cdk-lib/aws-events-targets';
import * as iam from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { Queue } from 'aws-cdk-lib/aws-sqs';
import { DatabaseSource, EventPatterns, Rotator } from 'keyturn';

const region = 'us-east-1';
const [OWNER, READER] = ['111111111111', '222222222222'];

/** Deploy this first. A secret's policy and a key's cannot name a role that does not exist. */
export function defineReaderAccount(app: App): void {
  const stack = new Stack(app, 'Analytics', { env: { account: READER, region } });

  const role = new iam.Role(stack, 'Reader', {
    roleName: 'orders-reader',
    assumedBy: new iam.ServicePrincipal('ecs-tasks.amazonaws.com'),
  });
  // Both accounts must allow the read. The question marks stand for the random end of the secret's ARN.
  const secretArn = `arn:aws:secretsmanager:${region}:${OWNER}:secret:prod/orders/analytics-??????`;
  role.addToPolicy(new iam.PolicyStatement({ actions: ['secretsmanager:GetSecretValue'], resources: [secretArn] }));
  role.addToPolicy(
    new iam.PolicyStatement({
      actions: ['kms:Decrypt'],
      resources: [`arn:aws:kms:${region}:${OWNER}:key/*`],
      conditions: { StringEquals: { 'kms:ViaService': `secretsmanager.${region}.amazonaws.com` } },
    }),
  );

  const eventBus = new EventBus(stack, 'Inbox', { eventBusName: 'credential-changes' });
  eventBus.addToResourcePolicy(
    new iam.PolicyStatement({
      sid: 'FromKeyturn',
      principals: [new iam.AccountPrincipal(OWNER)],
      actions: ['events:PutEvents'],
      resources: [eventBus.eventBusArn],
    }),
  );
  new Rule(stack, 'Changes', {
    eventBus,
    eventPattern: EventPatterns.changed({ credential: 'orders/analytics' }),
    targets: [new targets.SqsQueue(new Queue(stack, 'Reloads', { enforceSSL: true }))],
  });
}

export function defineOwnerAccount(app: App): void {
  const stack = new Stack(app, 'Orders', { env: { account: OWNER, region } });
  // Another account cannot use AWS's own key for Secrets Manager.
  const encryptionKey = new Key(stack, 'Key', { enableKeyRotation: true });
  const adminSecret = Secret.fromSecretNameV2(stack, 'Admin', 'prod/orders/admin');
  const credential = new Rotator(stack, 'Rotator', { encryptionKey })
    .addDatabase('orders', {
      source: DatabaseSource.fromEndpoint({ engine: 'postgres', host: 'orders.example.com', adminSecret }),
    })
    .addUser('analytics', { create: true, onUnknownPassword: 'fail', secretName: 'prod/orders/analytics' });

  credential.grantRead(new iam.ArnPrincipal(`arn:aws:iam::${READER}:role/orders-reader`));

  const inbox = `arn:aws:events:${region}:${READER}:event-bus/credential-changes`;
  credential.onChanged('Forward', { target: new targets.EventBus(EventBus.fromEventBusArn(stack, 'Inbox', inbox)) });
}
