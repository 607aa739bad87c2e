/** A new Aurora cluster, and an ECS service in another stack that never sees a failed login. */
import { Duration, Stack, type App } from 'aws-cdk-lib';
import { Port, Vpc } from 'aws-cdk-lib/aws-ec2';
import * as ecs from 'aws-cdk-lib/aws-ecs';
import * as rds from 'aws-cdk-lib/aws-rds';
import { ConsumerRefresh, DatabaseSource, RotationTiming, Rotator, Strategy } from 'keyturn';

export function defineAuroraAndEcs(app: App): void {
  const data = new Stack(app, 'Data');
  const vpc = new Vpc(data, 'Vpc', { natGateways: 1 });
  const cluster = new rds.DatabaseCluster(data, 'Cluster', {
    vpc,
    engine: rds.DatabaseClusterEngine.auroraPostgres({ version: rds.AuroraPostgresEngineVersion.VER_17_5 }),
    writer: rds.ClusterInstance.serverlessV2('Writer'),
    defaultDatabaseName: 'orders',
    manageMasterUserPassword: true,
    storageEncrypted: true,
  });
  const orders = new Rotator(data, 'Rotator', { vpc }).addDatabase('orders', {
    source: DatabaseSource.fromCluster(cluster, { dbname: 'orders' }),
  });
  const credential = orders.addUser('app', {
    create: true,
    onUnknownPassword: 'fail',
    // The service runs its own migrations. A schema with the user's name is first on its search path.
    access: { app: 'owner' },
    strategy: Strategy.overlap(),
    schedule: RotationTiming.rate(Duration.days(30)),
  });

  const web = new Stack(app, 'Web');
  const taskDefinition = new ecs.FargateTaskDefinition(web, 'Task');
  taskDefinition.addContainer('App', {
    image: ecs.ContainerImage.fromRegistry('example/orders'),
    secrets: credential.ecsSecrets({
      PGHOST: 'host',
      PGDATABASE: 'dbname',
      PGUSER: 'username',
      PGPASSWORD: 'password',
    }),
  });
  const service = new ecs.FargateService(web, 'Service', {
    cluster: new ecs.Cluster(web, 'Cluster', { vpc }),
    taskDefinition,
    minHealthyPercent: 100,
    circuitBreaker: { rollback: true },
  });
  service.connections.allowTo(cluster, Port.POSTGRES);
  new ConsumerRefresh(web, 'Refresh', { credential, service });
}
