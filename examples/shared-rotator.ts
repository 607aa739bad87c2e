/** One rotator for a whole account, and a team's app that uses it. The two are deployed separately, the platform first. */
import { Stack, type App } from 'aws-cdk-lib';
import { SecurityGroup, Vpc } from 'aws-cdk-lib/aws-ec2';
import { SnsTopic } from 'aws-cdk-lib/aws-events-targets';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { Database, DatabaseSource, Membership, Rotator } from 'keyturn';

export function definePlatformApp(app: App): void {
  const stack = new Stack(app, 'SharedRotator');
  new Rotator(stack, 'Rotator', { vpc: new Vpc(stack, 'Vpc', { natGateways: 1 }), deploymentName: 'platform' });
}

export function defineTeamApp(app: App): void {
  const stack = new Stack(app, 'Invoices');
  const database = new Database(stack, 'invoices', {
    rotator: Rotator.fromDeploymentName(stack, 'Rotator', 'platform'),
    source: DatabaseSource.fromClusterIdentifier('invoices', {
      engine: 'aurora-postgresql',
      port: 5432,
      securityGroups: [SecurityGroup.fromSecurityGroupId(stack, 'Group', 'sg-0123456789abcdef0')],
    }),
  });
  const credential = database.addUser('app', { create: true, onUnknownPassword: 'fail' });
  new Membership(stack, 'Reporting', { credential, role: 'reporting' });
  credential.onFailed('Page', { target: new SnsTopic(new Topic(stack, 'Notices', { enforceSSL: true })) });
}
