import type { Stage } from './stage.js';

export async function auroraScene(stage: Stage): Promise<void> {
  const { sandbox, postgres } = stage;
  stage.say('A new Aurora cluster rotates its master password while its first instance is created');
  const { username: masterUsername } = await postgres.addAdmin('aurora_master');
  const cluster = await sandbox.cloud.rds.create({
    kind: 'cluster',
    id: 'billing',
    server: postgres,
    masterUsername,
    managed: true,
  });
  const secret = cluster.secret?.arn ?? '';
  const early = await stage.read(secret);
  cluster.addInstance('billing-writer', 'after');
  cluster.addInstance('billing-reader');

  const billing = { engine: 'aurora-postgresql', rds: { cluster: 'billing' }, tls: { ca: postgres.ca } };
  await stage.deploy({ config: { aws: { stackName: 'Billing' }, databases: { billing } }, secrets: {} });
  const settled = await stage.read(secret);
  const [event, ...more] = stage.heard();
  stage.check(!(await postgres.accepts(early)), 'the password that was read when only the cluster existed is stale');
  const isFinal = event?.['detail-type'] === 'Credential Changed' && event.detail.versionId === settled.versionId;
  stage.check(
    isFinal && more.length === 0 && (await postgres.accepts(settled)),
    'Keyturn waited, and announced once the version that logs in',
  );
}
