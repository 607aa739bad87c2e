/** Vault with a static role, to compare with. */
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { onPath, toolBin } from '../../sandbox/programs/programs.js';
import { startDevVault } from '../support/vault.js';

const PROGRAM = toolBin('vault') ? join(toolBin('vault'), 'vault') : onPath('vault');

/** Undefined unless it is installed. */
export async function startVault({ postgres, admin }) {
  if (!PROGRAM) return undefined;
  const { call, variables: env, stop } = await startDevVault(PROGRAM, postgres.process.folder);
  await call('POST', 'sys/mounts/database', { type: 'database' });

  return {
    version: /v[\d.]+/.exec(execFileSync(PROGRAM, ['version'], { env, encoding: 'utf8' }))[0],
    stop,

    async addRole(tls) {
      const username = `vault_${randomUUID().slice(0, 8)}`;
      await postgres.query(`CREATE ROLE ${username} LOGIN`, admin);
      const ssl = tls ? `sslmode=verify-full&sslrootcert=${postgres.process.path('ca.pem')}` : 'sslmode=disable';
      await call('POST', `database/config/${username}`, {
        ...{ ...admin, plugin_name: 'postgresql-database-plugin', allowed_roles: username },
        connection_url: `postgresql://{{username}}:{{password}}@${postgres.host}:${postgres.port}/postgres?${ssl}`,
        password_authentication: 'scram-sha-256',
      });
      await call('POST', `database/static-roles/${username}`, { db_name: username, username, rotation_period: '24h' });
      return {
        username,
        rotate: () => call('POST', `database/rotate-role/${username}`),
        current: () => call('GET', `database/static-creds/${username}`),
        rest: async () => undefined,
      };
    },
  };
}
