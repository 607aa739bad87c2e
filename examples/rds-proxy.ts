/** One user whose application connects through RDS Proxy, beside one that connects directly and uses `overlap`. */
import { Lazy, Stack, type App } from 'aws-cdk-lib';
import { Vpc } from 'aws-cdk-lib/aws-ec2';
import * as rds from 'aws-cdk-lib/aws-rds';
import { DatabaseSource, Rotator, Strategy } from 'keyturn';

export function defineRdsProxy(app: App): void {
  const stack = new Stack(app, 'Proxied');
  const vpc = new Vpc(stack, 'Vpc', { natGateways: 1 });
  const cluster = new rds.DatabaseCluster(stack, 'Cluster', {
    vpc,
    engine: rds.DatabaseClusterEngine.auroraPostgres({ version: rds.AuroraPostgresEngineVersion.VER_17_5 }),
    writer: rds.ClusterInstance.serverlessV2('Writer'),
    storageEncrypted: true,
  });
  const orders = new Rotator(stack, 'Rotator', { vpc }).addDatabase('orders', {
    source: DatabaseSource.fromCluster(cluster),
  });

  // The user names the proxy, which is declared below, so its endpoint is read late.
  const host = Lazy.string({ produce: (): string => proxy.endpoint });
  const api = orders.addUser('api', { create: true, onUnknownPassword: 'fail', consumers: { host } });
  // `api.secret` waits for the credential, which waits for the proxy. `storedSecret` waits for nothing.
  const proxy = cluster.addProxy('Proxy', { vpc, secrets: [api.storedSecret] });

  orders.addUser('reports', { create: true, onUnknownPassword: 'fail', strategy: Strategy.overlap() });
}
