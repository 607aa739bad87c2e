import { CfnOutput, CfnParameter, Stack, Tags } from 'aws-cdk-lib';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as ecs from 'aws-cdk-lib/aws-ecs';
import { SnsTopic } from 'aws-cdk-lib/aws-events-targets';
import * as iam from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { describe, expect, it } from 'vitest';
import { ConfigStack } from '../../infra/config-stack.js';
import { Credential, Database, Rotator } from '../../infra/index.js';
import { readConfig } from '../../shared/schema/config-file.js';
import { deployedBefore, endpoint, newApp, ordersStack, resourcesOf, templateOf } from '../support/templates.js';

const CREDENTIAL = 'Custom::KeyturnCredential';
const example = () => templateOf(new ConfigStack(newApp(), readConfig('examples/local.yaml')));
const ids = (template, type) => resourcesOf(template, type).map(({ id }) => id);

describe('the stack of a config file', () => {
  it('keeps the logical ids of what holds state', () => {
    const types = [
      'AWS::DynamoDB::Table',
      'AWS::SecretsManager::Secret',
      CREDENTIAL,
      'AWS::Events::EventBus',
      'AWS::SQS::Queue',
    ];
    const template = example();
    expect(types.flatMap((type) => ids(template, type))).toEqual([
      'RotatorServiceLedgerC59E3137',
      'RotatorDatabaseordersUserappSecretB4998833',
      'RotatorDatabaseordersUserapp82BE586A',
      'RotatorServiceBusC00E5B6F',
      'RotatorServiceDeadLetters7BD9F404',
      'RotatorServiceJobs355D231A',
      'RotatorServiceResets05AA15EB',
      'RotatorServiceUndelivered58A6E685',
      'RotatorServiceReplies76943F7F',
    ]);
    // CloudFormation cannot change a custom resource's ServiceToken.
    expect(ids(template, 'AWS::Lambda::Function')).toContain('RotatorServiceDeployFunctionE4B53B22');
  });

  it('starts on a credential after the firewall rules, the endpoints, the policies and the pollers', () => {
    const template = example();
    const before = deployedBefore(template, ids(template, CREDENTIAL)[0]);
    for (const type of [
      'AWS::EC2::SecurityGroupIngress',
      'AWS::EC2::VPCEndpoint',
      'AWS::IAM::Policy',
      'AWS::Lambda::EventSourceMapping',
    ]) {
      expect(ids(template, type)).not.toEqual([]);
      expect([...before]).toEqual(expect.arrayContaining(ids(template, type)));
    }
  });

  it('attaches a schedule after its credential, with no start date', () => {
    const template = example();
    const schedule = resourcesOf(template, 'AWS::Scheduler::Schedule').find(({ id }) => id.includes('Userapp'));
    expect(deployedBefore(template, schedule.id)).toContain(ids(template, CREDENTIAL)[0]);
    expect(schedule.Properties).not.toHaveProperty('StartDate');
  });

  it('puts only the worker in the VPC, and runs three functions on Node 24', () => {
    const functions = resourcesOf(example(), 'AWS::Lambda::Function');
    expect(functions.map(({ Properties }) => Properties.Runtime)).toEqual(Array(3).fill('nodejs24.x'));
    const inside = functions.filter(({ Properties }) => Properties.VpcConfig);
    expect(inside).toMatchObject([
      { id: expect.stringContaining('Worker'), Properties: { VpcConfig: { SubnetIds: { length: 2 } } } },
    ]);
  });

  it('makes a secret unnamed, empty and retained, and retains the ledger', () => {
    const template = example();
    const [secret] = resourcesOf(template, 'AWS::SecretsManager::Secret');
    expect(Object.keys(secret.Properties).sort()).toEqual(['Description', 'Tags']);
    for (const kept of [secret, ...resourcesOf(template, 'AWS::DynamoDB::Table')]) {
      expect(kept).toMatchObject({ DeletionPolicy: 'Retain', UpdateReplacePolicy: 'Retain' });
    }
  });

  it("uses an existing VPC without a lookup, and outputs the worker's security group", () => {
    const stack = new ConfigStack(newApp(), readConfig('examples/local.yaml'));
    const template = templateOf(stack);
    expect(stack.node.root.synth().manifest.missing).toBeUndefined();
    expect(
      stack.node.root
        .synth()
        .getStackByName('Keyturn')
        .messages.filter(({ level }) => level !== 'info'),
    ).toEqual([]);
    expect(resourcesOf(template, 'AWS::EC2::VPCEndpoint')[0].Properties.RouteTableIds).toEqual([
      'rtb-0123456789abcdef0',
    ]);
    const [output] = Object.entries(template.Outputs).filter(([name]) => name.includes('WorkerSecurityGroupId'));
    const rule = {
      GroupId: 'sg-0123456789abcdef0',
      FromPort: 5432,
      ToPort: 5432,
      SourceSecurityGroupId: output[1].Value,
    };
    expect(resourcesOf(template, 'AWS::EC2::SecurityGroupIngress').map(({ Properties }) => Properties)).toContainEqual(
      expect.objectContaining(rule),
    );
  });

  it('applies the boundary to every role and the topic to every alarm, and uses the given security group', () => {
    const config = readConfig('examples/local.yaml');
    const [permissionsBoundaryArn, alarmTopicArn] = [
      'arn:aws:iam::123456789012:policy/limit',
      'arn:aws:sns:us-east-1:123456789012:ops',
    ];
    Object.assign(config.aws, {
      stackName: 'Prod',
      permissionsBoundaryArn,
      alarmTopicArn,
      securityGroupIds: ['sg-0aaaaaaaaaaaaaaaa'],
    });
    const template = templateOf(new ConfigStack(newApp(), config));
    const values = (type, key) => resourcesOf(template, type).map(({ Properties }) => Properties[key]);
    expect(values('AWS::IAM::Role', 'PermissionsBoundary')).toEqual(Array(4).fill(permissionsBoundaryArn));
    expect(values('AWS::CloudWatch::Alarm', 'AlarmActions')).toEqual(Array(3).fill([alarmTopicArn]));
    expect(values('AWS::Lambda::Function', 'VpcConfig')[0].SecurityGroupIds).toEqual(['sg-0aaaaaaaaaaaaaaaa']);
  });
});

describe("a credential's secret", () => {
  it('makes whatever uses its ARN, name or value wait for the credential', () => {
    const { stack, orders } = ordersStack();
    const { secret } = orders.addUser('app', { create: true });
    const task = new ecs.FargateTaskDefinition(stack, 'Task');
    task.addContainer('App', {
      image: ecs.ContainerImage.fromRegistry('app'),
      secrets: { PASSWORD: ecs.Secret.fromSecretsManager(secret, 'password') },
    });
    new Topic(stack, 'ByName', { displayName: secret.secretName });
    new Topic(stack, 'ByValue', { displayName: secret.secretValueFromJson('username').unsafeUnwrap() });
    const template = templateOf(stack);
    const users = [...ids(template, 'AWS::ECS::TaskDefinition'), ...ids(template, 'AWS::SNS::Topic')];
    expect(users).toHaveLength(3);
    for (const id of users) expect(deployedBefore(template, id)).toContain(ids(template, CREDENTIAL)[0]);
  });

  it("passes a resource policy on to the real secret, and keeps its tag against the app's own tagging", () => {
    const { stack, orders } = ordersStack();
    orders.addUser('app').secret.denyAccountRootDelete();
    Tags.of(stack).remove('keyturn:deployment');
    const template = templateOf(stack);
    const [secret] = resourcesOf(template, 'AWS::SecretsManager::Secret');
    expect(resourcesOf(template, 'AWS::SecretsManager::ResourcePolicy')).toMatchObject([
      { Properties: { SecretId: { Ref: secret.id } } },
    ]);
    expect(secret.Properties.Tags).toEqual([{ Key: 'keyturn:deployment', Value: 'Test' }]);
  });

  it('gives a grantee decrypt on a key that we cannot edit', () => {
    const keyArn = 'arn:aws:kms:us-east-1:123456789012:key/11111111-2222-3333-4444-555555555555';
    const { stack, orders } = ordersStack((scope) => ({ encryptionKey: Key.fromKeyArn(scope, 'Key', keyArn) }));
    orders.addUser('app').grantRead(new iam.Role(stack, 'Reader', { assumedBy: new iam.AccountRootPrincipal() }));
    const policy = resourcesOf(templateOf(stack), 'AWS::IAM::Policy').find(({ id }) => id.startsWith('Reader'));
    const decrypt = {
      Action: 'kms:Decrypt',
      Resource: keyArn,
      Condition: { StringEquals: { 'kms:ViaService': expect.anything() } },
    };
    expect(policy.Properties.PolicyDocument.Statement).toContainEqual(expect.objectContaining(decrypt));
  });

  it('can be the admin of another database without a cycle', () => {
    const { stack, rotator, orders } = ordersStack();
    const owner = orders.addUser('owner', { secret: Secret.fromSecretNameV2(stack, 'Owner', 'prod/owner') });
    rotator
      .addDatabase('billing', { source: endpoint(stack, { adminSecret: owner.secret }) })
      .addUser('app', { create: true });
    const template = templateOf(stack);
    const [first, second] = ids(template, CREDENTIAL);
    expect(deployedBefore(template, second)).toContain(first);
    expect(deployedBefore(template, first)).not.toContain(first);
  });
});

describe('databases behind one security group', () => {
  it('each get a rule for a port that is known only at deploy time', () => {
    const { stack, rotator } = ordersStack((scope) => ({ vpc: new ec2.Vpc(scope, 'Vpc') }));
    const securityGroups = [ec2.SecurityGroup.fromSecurityGroupId(stack, 'Group', 'sg-0123456789abcdef0')];
    for (const key of ['a', 'b']) {
      const port = new CfnParameter(stack, `Port${key}`, { type: 'Number' }).valueAsNumber;
      rotator.addDatabase(key, { source: endpoint(stack, { port, securityGroups }) });
    }
    const ports = resourcesOf(templateOf(stack), 'AWS::EC2::SecurityGroupIngress').map(
      ({ Properties }) => Properties.ToPort,
    );
    expect(ports).toEqual([{ Ref: 'Porta' }, { Ref: 'Portb' }]);
  });
});

describe('users in other stacks', () => {
  it("are never referred to by the rotator's stack, nor is it by the network's", () => {
    const app = newApp();
    const [base, platform, shop, consumer] = ['Base', 'Platform', 'Shop', 'Consumer'].map(
      (name) => new Stack(app, name),
    );
    const vpc = new ec2.Vpc(base, 'Vpc');
    const groups = [new ec2.SecurityGroup(base, 'Old', { vpc }), new ec2.SecurityGroup(shop, 'New', { vpc })];
    const worker = new ec2.SecurityGroup(platform, 'Worker', { vpc, allowAllOutbound: false });
    const rotator = new Rotator(platform, 'Rotator', {
      vpc,
      securityGroups: [worker],
      encryptionKey: new Key(base, 'Key'),
    });
    const [database] = ['orders', 'billing'].map(
      (key) => new Database(shop, key, { rotator, source: endpoint(shop, { securityGroups: groups }) }),
    );
    const credential = new Credential(shop, 'app', { database, create: true });
    credential.grantRead(new iam.Role(consumer, 'Reader', { assumedBy: new iam.AccountRootPrincipal() }));
    const target = new SnsTopic(new Topic(consumer, 'Topic'));
    rotator.onFailed('Page', { target });
    credential.onChanged('Notify', { target, scope: consumer });
    new CfnOutput(consumer, 'Version', { value: credential.versionId });

    const needs = (stack) =>
      app
        .synth()
        .getStackByName(stack.stackName)
        .dependencies.map(({ id }) => id)
        .filter((id) => !id.includes('.'))
        .sort();
    expect([base, platform, shop].map(needs)).toEqual([[], ['Base'], ['Base', 'Platform']]);
    expect(ids(templateOf(consumer), 'AWS::Events::Rule')).toHaveLength(2);
    // Two databases behind the same groups share their rules.
    expect(ids(templateOf(shop), 'AWS::EC2::SecurityGroupIngress')).toHaveLength(2);
    expect(ids(templateOf(shop), 'AWS::EC2::SecurityGroupEgress')).toHaveLength(2);
  });
});
