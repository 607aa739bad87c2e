import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { sdkEnvironment } from '../../sandbox/account.js';
import { Sandbox } from '../../sandbox/sandbox.js';
import { addRds } from './rds.js';
import { temporaryFolder } from './temporary-folder.js';

/** An RDS database in a sandbox that has no stack. `setup` is as for `addRds`. */
export async function bareRds({ postgres }, setup) {
  const sandbox = await Sandbox.start();
  onTestFinished(() => sandbox.stop());
  const { cloud } = sandbox;
  const database = await addRds({ postgres, cloud, sandbox }, setup);
  const caFile = join(temporaryFolder(), 'ca.pem');
  writeFileSync(caFile, postgres.ca);
  const calls = [];
  cloud.gateway.interceptors.add((call, proceed) => calls.push(call.action) && proceed());

  return {
    ...{ sandbox, cloud, database, caFile, calls, env: sdkEnvironment(sandbox.endpoint) },
    current() {
      const { id, text } = database.secret.get();
      return { ...JSON.parse(text), versionId: id };
    },
    /** Runs `act` before each call of this action is answered, with the number of that call. The first is 1. */
    before(action, act) {
      let count = 0;
      cloud.gateway.interceptors.add(async (call, proceed) => {
        if (call.action === action) await act(++count);
        return proceed();
      });
    },
  };
}
