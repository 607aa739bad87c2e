/** Twenty rotations by the built bundles, on real servers, under a steady stream of new connections. */
import { setTimeout } from 'node:timers/promises';
import { SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { expect, it, onTestFinished } from 'vitest';
import { createMysqlPool, createPgPool, CredentialCache } from '../../client/index.js';
import { Traffic } from '../../sandbox/traffic.js';
import { HOUR, MINUTE } from '../../shared/schema/duration.js';
import { Deployment, unique } from '../support/deployment.js';
import { describeEngines } from '../support/engines.js';

const ROTATIONS = 20;

describeEngines('on', (server) => {
  /** `afterEach` runs between a rotation and the end of its grace period. */
  async function rotateUnder(service, logIn, { rotations = ROTATIONS, afterEach } = {}) {
    const traffic = new Traffic(logIn);
    onTestFinished(() => traffic.stop());
    for (let round = 0; round < rotations; round++) {
      await service.request();
      await traffic.flow(6);
      afterEach?.();
      await traffic.flow(6);
      await service.sandbox.advance(2 * HOUR + MINUTE);
    }
    await traffic.stop();
    expect([service.changes.length, service.failures]).toEqual([rotations, []]);
    return traffic;
  }

  async function plainClient(strategy, rotations) {
    const service = await Deployment.start(server);
    let cached = await service.adopt({ user: { strategy } });
    const afterEach = () => (cached = service.current());
    return {
      service,
      traffic: await rotateUnder(service, () => server.db.query('SELECT 1', cached), { rotations, afterEach }),
    };
  }

  it('a plain caching client has no failed login with overlap', async ({ annotate }) => {
    const { service, traffic } = await plainClient('overlap');
    await annotate(`${traffic.failures.length} of ${traffic.logins} failed`);
    expect([traffic.failures, service.details('Credential Retired').length]).toEqual([[], ROTATIONS]);
  });

  it('the same client does have them in place', async () => {
    expect((await plainClient('in-place', 1)).traffic.failures).not.toEqual([]);
  });

  it.for(['in-place', 'overlap'])(
    'an application on keyturn/client sees no error with %s, though nobody tells it',
    async (strategy, { annotate }) => {
      const service = await Deployment.start(server);
      await service.adopt({ user: { strategy } });
      // Long enough for connections to fall between the database's change and the promotion.
      service.on('UpdateSecretVersionStage', (_, proceed) => setTimeout(100).then(proceed), Infinity);
      const cache = new CredentialCache({
        secretId: 'app',
        client: new SecretsManagerClient(service.sandbox.clientConfig),
      });
      const config = { host: server.db.host, port: server.db.port, ssl: { ca: server.db.ca } };
      const isPostgres = server.engine === 'postgres';
      const pool = isPostgres
        ? createPgPool(pg, cache, { ...config, database: 'postgres', maxUses: 1, max: 2 })
        : createMysqlPool(mysql, cache, { ...config, connectionLimit: 2 });
      onTestFinished(() => pool.end());
      const once = async () => {
        const connection = await pool.getConnection();
        await connection.query('SELECT 1').finally(() => connection.destroy());
      };
      const traffic = await rotateUnder(service, isPostgres ? () => pool.query('SELECT 1') : once);
      await annotate(`${traffic.failures.length} of ${traffic.logins} failed`);
      expect(traffic.failures).toEqual([]);
    },
  );

  it('a user is created, repaired and reset, and a reset ends its sessions', async () => {
    const service = await Deployment.start(server);
    const engine = { postgres: 'aurora-postgresql', mysql: 'aurora-mysql', mariadb: 'MariaDB' }[server.engine];
    await service.deploy({ app: { username: unique('app'), create: true, strategy: 'overlap' } }, { engine });
    await server.db.setPassword(service.current().username, 'Set-by-hand-1');
    await service.sandbox.advance(HOUR + MINUTE);
    const leaked = service.current();
    const session = (await server.db.connect(leaked)).on('error', () => undefined);
    await service.request({ action: 'reset', terminateSessions: true });
    expect([service.changes.map(({ reason }) => reason), service.failures]).toEqual([
      ['created', 'drift', 'reset'],
      [],
    ]);
    expect([await service.works(), await server.db.accepts(leaked)]).toEqual([true, false]);
    await expect(session.query('SELECT 1')).rejects.toThrow();
  });
});
