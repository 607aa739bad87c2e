/** Keyturn's constructs in an app of your own: one rotator for the platform, and a team's users in the team's stack. */
import { Duration, Stack, type App } from 'aws-cdk-lib';
import { SecurityGroup, SubnetType, Vpc } from 'aws-cdk-lib/aws-ec2';
import { SnsTopic } from 'aws-cdk-lib/aws-events-targets';
import { Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { Database, DatabaseSource, RotationTiming, Rotator } from 'keyturn';

export function defineStacks(app: App): void {
  const platform = new Stack(app, 'Platform');
  const vpc = new Vpc(platform, 'Vpc', {
    subnetConfiguration: [{ name: 'Data', subnetType: SubnetType.PRIVATE_ISOLATED }],
  });
  vpc.addFlowLog('Flows');
  const encryptionKey = new Key(platform, 'Key', { enableKeyRotation: true });
  const rotator = new Rotator(platform, 'Rotator', { vpc, createEndpoints: true, encryptionKey });

  const shop = new Stack(app, 'Shop');
  const orders = new Database(shop, 'orders', {
    rotator,
    source: DatabaseSource.fromEndpoint({
      engine: 'postgres',
      host: 'orders.example.com',
      dbname: 'orders',
      adminSecret: Secret.fromSecretNameV2(shop, 'Admin', 'prod/orders/admin'),
      securityGroups: [SecurityGroup.fromSecurityGroupId(shop, 'OrdersGroup', 'sg-0123456789abcdef0')],
    }),
  });
  const user = orders.addUser('app', {
    create: true,
    onUnknownPassword: 'fail',
    schedule: RotationTiming.rate(Duration.days(30)),
  });
  orders.addUser('reports', {
    secret: Secret.fromSecretNameV2(shop, 'Reports', 'prod/orders/reports'),
    onUnknownPassword: 'fail',
    schedule: RotationTiming.cron('0 3 ? * SUN *', { timeZone: 'Europe/Berlin', window: Duration.hours(1) }),
  });

  user.grantRead(new Role(shop, 'Service', { assumedBy: new ServicePrincipal('ecs-tasks.amazonaws.com') }));
  const topic = new Topic(shop, 'Notices', { enforceSSL: true });
  user.onChanged('Notify', { target: new SnsTopic(topic) });
  orders.onFailed('Page', { target: new SnsTopic(topic) });
}
