import { Duration, Stack, type App } from 'aws-cdk-lib';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { AttachedRotation, RotationTiming, Rotator } from 'keyturn';

/** Moves a secret from one of AWS's rotation functions to Keyturn. The secret's stack is not the rotator's. */
export function defineExistingSecret(app: App): void {
  const rotator = new Rotator(new Stack(app, 'Rotation'), 'Rotator');
  const stack = new Stack(app, 'Billing');

  new AttachedRotation(stack, 'billing', {
    rotator,
    secret: Secret.fromSecretNameV2(stack, 'Secret', 'prod/billing/app'),
    adminSecret: Secret.fromSecretNameV2(stack, 'Admin', 'prod/billing/admin'),
    schedule: RotationTiming.rate(Duration.days(30)),
    password: { length: 40, excludeCharacters: '/@"\'\\' },
  });
}
