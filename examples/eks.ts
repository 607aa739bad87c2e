import { Stack, type App } from 'aws-cdk-lib';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { DatabaseSource, Kubernetes, Rotator, Strategy } from 'keyturn';

/** Keeps a user's login in a Secret on EKS, and rolls a Deployment after each change. The stack's output has the Role. */
export function defineEks(app: App): void {
  const stack = new Stack(app, 'Storefront');
  const rotator = new Rotator(stack, 'Rotator');
  const adminSecret = Secret.fromSecretNameV2(stack, 'Admin', 'prod/orders/admin');
  const source = DatabaseSource.fromEndpoint({ engine: 'postgres', host: 'db.example.com', adminSecret });

  const prod = new Kubernetes(stack, 'prod', { rotator, eks: 'prod' });
  rotator.addDatabase('orders', { source }).addUser('app', {
    create: true,
    onUnknownPassword: 'fail',
    strategy: Strategy.overlap(),
    deliver: [{ kubernetes: prod, namespace: 'shop', secret: 'orders-db', restart: ['deployment/web'] }],
  });
}
