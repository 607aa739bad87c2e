import { Stack } from 'aws-cdk-lib';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as rds from 'aws-cdk-lib/aws-rds';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { describe, expect, it } from 'vitest';
import { Database, DatabaseSource, RotationTiming, Rotator, Strategy } from '../../infra/index.js';
import { rdsEvent } from '../../sandbox/aws/rds-event.js';
import { matches } from '../../sandbox/aws/event-pattern.js';
import { deployedBefore, newApp, ordersStack, resourcesOf, templateOf } from '../support/templates.js';

const CREDENTIAL = 'Custom::KeyturnCredential';
const ids = (template, ...types) => types.flatMap((type) => resourcesOf(template, type).map(({ id }) => id));

function platform(props = {}) {
  const stack = new Stack(newApp(), 'Platform');
  const vpc = new ec2.Vpc(stack, 'Vpc');
  return { stack, vpc, rotator: new Rotator(stack, 'Rotator', { vpc, ...props }) };
}

function aurora(stack, vpc, props = {}) {
  const engine = rds.DatabaseClusterEngine.auroraPostgres({ version: rds.AuroraPostgresEngineVersion.VER_17_5 });
  const [writer, reader] = ['Writer', 'Reader'].map((id) => rds.ClusterInstance.serverlessV2(id));
  return new rds.DatabaseCluster(stack, 'Cluster', {
    vpc,
    engine,
    writer,
    readers: [reader],
    storageEncrypted: true,
    ...props,
  });
}

describe('a database from an RDS construct', () => {
  it.each([true, false])(
    'has its master wait for every instance, and its users and dependents for the master (managed: %s)',
    (managed) => {
      const { stack, vpc, rotator } = platform({ createEndpoints: true });
      const cluster = aurora(stack, vpc, { manageMasterUserPassword: managed });
      const orders = rotator.addDatabase('orders', {
        source: DatabaseSource.fromCluster(cluster, { dbname: 'orders' }),
      });
      const user = orders.addUser('app', { create: true });
      cluster.addProxy('Proxy', { vpc, secrets: [user.secret] });
      new Topic(stack, 'Dependent', {
        displayName: orders.master.secret.secretValueFromJson('username').unsafeUnwrap(),
      });

      const template = templateOf(stack);
      const [master, app] = ids(template, CREDENTIAL);
      expect(master).toBe('RotatorDatabaseordersMasterDB20C2D0');
      const needed = ids(
        template,
        'AWS::RDS::DBInstance',
        'AWS::EC2::VPCEndpoint',
        'AWS::SecretsManager::SecretTargetAttachment',
      );
      expect([...deployedBefore(template, master)]).toEqual(expect.arrayContaining(needed));
      expect(deployedBefore(template, master)).not.toContain(master);
      for (const id of [app, ...ids(template, 'AWS::SNS::Topic')])
        expect(deployedBefore(template, id)).toContain(master);
      expect(template.Resources[app].Properties.Definition.database).toMatchObject({
        engine: 'postgres',
        rds: { id: { Ref: ids(template, 'AWS::RDS::DBCluster')[0] } },
      });
      expect(JSON.stringify(resourcesOf(template, 'AWS::EC2::VPCEndpoint'))).toContain('.rds');
      expect(JSON.stringify(template)).not.toContain('rds:Modify');
    },
  );

  it("may be in another stack, where alone it is granted rds:Modify, and leaves the rotator's stack free of it", () => {
    const { stack, vpc, rotator } = platform();
    const shop = new Stack(stack.node.root, 'Shop');
    const engine = rds.DatabaseInstanceEngine.postgres({ version: rds.PostgresEngineVersion.VER_17 });
    const source = DatabaseSource.fromInstance(
      new rds.DatabaseInstance(shop, 'Instance', { vpc, engine, port: 6543, storageEncrypted: true }),
    );
    new Database(shop, 'orders', { rotator, source, master: { mode: 'manage', schedule: RotationTiming.manual() } });
    expect(JSON.stringify(templateOf(shop))).toContain('rds:ModifyDBInstance');
    expect(resourcesOf(templateOf(shop), 'AWS::EC2::SecurityGroupIngress')).toMatchObject([
      { Properties: { ToPort: 6543 } },
    ]);
    expect(JSON.stringify(templateOf(stack))).not.toMatch(/rds:Modify|ImportValue|GetStackOutput/);
  });

  it('refuses overlap for a secret that a proxy uses', () => {
    const { stack, vpc, rotator } = platform();
    const cluster = aurora(stack, vpc);
    const user = rotator
      .addDatabase('orders', { source: DatabaseSource.fromCluster(cluster) })
      .addUser('app', { strategy: Strategy.overlap() });
    cluster.addProxy('Proxy', { vpc, secrets: [user.secret] });
    expect(() => templateOf(stack)).toThrow('cannot work behind RDS Proxy');
  });

  it('takes what an imported cluster lacks as options, and says so', () => {
    const { stack, rotator } = platform();
    const securityGroups = [ec2.SecurityGroup.fromSecurityGroupId(stack, 'Group', 'sg-0123456789abcdef0')];
    const cluster = rds.DatabaseCluster.fromDatabaseClusterAttributes(stack, 'Cluster', {
      clusterIdentifier: 'orders',
      securityGroups,
    });
    const add = (key, options) => rotator.addDatabase(key, { source: DatabaseSource.fromCluster(cluster, options) });
    expect(() => add('a', {})).toThrow('set engine');
    expect(() => add('b', { engine: 'postgres' })).toThrow('set port');
    expect(add('c', { engine: 'postgres', port: 5432 }).master.credentialId).toBe('c/master');
  });

  it('hears the events by their id, whatever their type', () => {
    const { stack, rotator } = platform();
    rotator.addDatabase('orders', { source: DatabaseSource.fromInstanceIdentifier('orders', { engine: 'postgres' }) });
    const { EventPattern } = resourcesOf(templateOf(stack), 'AWS::Events::Rule').find(({ id }) =>
      id.includes('Rds'),
    ).Properties;
    const heard = (number) =>
      matches(EventPattern, { ...rdsEvent(number, 'instance', 'orders', 0), 'detail-type': 'RDS DB Snapshot Event' });
    expect(['0005', '0008', '0016', '0019', '0043', '0067', '0170', '0327'].filter((number) => !heard(number))).toEqual(
      [],
    );
    expect(heard('0001')).toBe(false);
  });

  it('has no master when it is ignored or not on RDS, and no schedule unless it is managed', () => {
    const { rotator, orders } = ordersStack();
    const source = DatabaseSource.fromClusterIdentifier('orders', { engine: 'postgres' });
    expect(() => orders.master).toThrow('fromCluster');
    expect(() =>
      rotator.addDatabase('a', { source, master: { mode: 'ignore' } }).addUser('app', { create: true }),
    ).toThrow('needs an admin');
    expect(() => rotator.addDatabase('b', { source, master: { schedule: RotationTiming.manual() } })).toThrow(
      "needs mode: 'manage'",
    );
  });
});
