import { HOUR } from '../../shared/schema/duration.js';
import type { Stage } from './stage.js';

export async function driftScene(stage: Stage): Promise<void> {
  const { sandbox, postgres } = stage;
  const secret = sandbox.output('SecretArn');
  stage.say('Someone resets the password by hand');
  const before = await stage.read(secret);
  await postgres.setPassword(before.username, 'typed-into-a-console');
  stage.check(!(await postgres.accepts(before)), 'the stored password is refused');

  await sandbox.advance(HOUR);
  const after = await stage.read(secret);
  const [drift, change, ...more] = stage.heard();
  stage.check(drift?.['detail-type'] === 'Drift Detected', 'within the hour, the subscriber got Drift Detected');
  const isRepair = change?.['detail-type'] === 'Credential Changed' && change.detail.versionId === after.versionId;
  stage.check(
    isRepair && more.length === 0 && (await postgres.accepts(after)),
    'the user was repaired, and the new version announced',
  );
}
