/**
 * The stack that deploys `lambda-handler.ts`. That function uses `keyturn/client`, which reads the secret again when a
 * login is refused, so the default `in-place` strategy is enough.
 */
import { fileURLToPath } from 'node:url';
import { Duration, Stack, type App } from 'aws-cdk-lib';
import { Port, Vpc } from 'aws-cdk-lib/aws-ec2';
import { Runtime } from 'aws-cdk-lib/aws-lambda';
import { NodejsFunction } from 'aws-cdk-lib/aws-lambda-nodejs';
import * as rds from 'aws-cdk-lib/aws-rds';
import { DatabaseSource, Rotator } from 'keyturn';

export function defineLambda(app: App): void {
  const stack = new Stack(app, 'Api');
  const vpc = new Vpc(stack, 'Vpc', { natGateways: 1 });
  const engine = rds.DatabaseInstanceEngine.postgres({ version: rds.PostgresEngineVersion.VER_17_9 });
  const instance = new rds.DatabaseInstance(stack, 'Instance', {
    vpc,
    engine,
    storageEncrypted: true,
    publiclyAccessible: false,
  });
  const orders = new Rotator(stack, 'Rotator', { vpc }).addDatabase('orders', {
    source: DatabaseSource.fromInstance(instance),
  });
  const credential = orders.addUser('api', { create: true, onUnknownPassword: 'fail' });

  const api = new NodejsFunction(stack, 'Function', {
    entry: fileURLToPath(new URL('lambda-handler.ts', import.meta.url)),
    runtime: Runtime.NODEJS_24_X,
    timeout: Duration.seconds(15),
    vpc,
    environment: { DATABASE_SECRET: credential.secret.secretArn },
  });
  credential.grantRead(api);
  api.connections.allowTo(instance, Port.POSTGRES);
}
