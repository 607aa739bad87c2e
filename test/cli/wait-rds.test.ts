import { randomUUID } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { ServiceError } from '../../sandbox/aws/service.js';
import { MINUTE, SECOND } from '../../shared/schema/duration.js';
import { bareRds } from '../support/bare-rds.js';
import { runCli } from '../support/cli.js';
import { usePostgres } from '../support/servers.js';
import { temporaryFolder } from '../support/temporary-folder.js';

const server = usePostgres();
const saying = (words) => expect.stringContaining(words);
const failing = (words, status = 1) => ({ status, stdout: '', stderr: saying(words) });
const CLOSED_PORT = 9;

/** Runs the command in a folder with no config. */
function wait(rds, more = '', { trust = ['--ca-file', rds.caFile], env } = {}) {
  const { kind, id } = rds.database.setup;
  const words = ['--json', 'wait', `--rds-${kind}`, id, '--quiet-period', '1s', ...trust, ...more.split(' ')];
  return runCli(words.filter(Boolean), { cwd: temporaryFolder(), env: { ...rds.env, ...env } });
}

describe('wait for an RDS master', () => {
  it('gives the final version of a new cluster, where a read before the first instance goes stale', async () => {
    const rds = await bareRds(server, { running: false });
    const tooEarly = rds.current();
    // Each call finds the cluster a step further. Aurora begins to rotate after the first look that finds all in order.
    const steps = {
      2: () => rds.database.addInstance('orders-db-1', 'after'),
      3: () => rds.sandbox.pass(6 * MINUTE + 25 * SECOND),
      5: () => rds.sandbox.pass(45 * SECOND),
      6: () => rds.sandbox.pass(MINUTE),
    };
    rds.before('DescribeDBClusters', (count) => steps[count]?.());

    const { status, json, stdout, stderr } = await wait(rds);
    const final = rds.current();
    expect({ status, json }).toEqual({
      status: 0,
      json: [
        {
          ...{ secretArn: rds.database.secret.arn, versionId: final.versionId, login: 'accepted' },
          ...{ username: final.username, host: server.db.host, port: String(server.db.port) },
        },
      ],
    });
    expect({ tooEarly: await server.db.accepts(tooEarly), final: await server.db.accepts(final) }).toEqual({
      tooEarly: false,
      final: true,
    });
    expect(stdout + stderr).not.toContain(final.password);
    expect(new Set(rds.calls)).toEqual(new Set(['DescribeDBClusters', 'DescribeDBInstances', 'GetSecretValue']));
  });

  it('needs one look at an instance that has long been running, and prints the ARN and the version', async () => {
    const rds = await bareRds(server, { kind: 'instance' });
    const run = await runCli(['wait', '--rds-instance', 'Orders-DB', '--ca-file', rds.caFile], { env: rds.env });
    expect(run).toMatchObject({ status: 0, stdout: `${rds.database.secret.arn} ${rds.current().versionId}\n` });
    expect(rds.calls).toEqual(['DescribeDBInstances', 'GetSecretValue', 'DescribeDBInstances', 'GetSecretValue']);
  });

  it('keeps the quiet period for an old cluster whose writer is new', async () => {
    const rds = await bareRds(server);
    rds.cloud.gateway.interceptors.add(async (_, proceed) => {
      const reply = await proceed();
      for (const instance of reply.DBInstances ?? []) instance.InstanceCreateTime = new Date().toISOString();
      return reply;
    });
    expect(await wait(rds, '--quiet-period 90s --timeout 1s')).toMatchObject(failing('stay on one version for 90s'));
  });

  it('does not give a version that was replaced during the login', async () => {
    const rds = await bareRds(server);
    const token = randomUUID();
    rds.before('GetSecretValue', (count) => count === 2 && (rds.database.rotate(token), rds.sandbox.pass(MINUTE)));
    expect((await wait(rds)).json).toMatchObject([{ versionId: token, login: 'accepted' }]);
  });

  it('waits through a secret that is being created, a pending password, a start and a failure of AWS', async () => {
    const rds = await bareRds(server);
    const idle = { status: 'available', secretStatus: 'active', hasPendingPassword: false };
    const steps = [{ secretStatus: 'creating' }, { hasPendingPassword: true }, { status: 'starting' }];
    let readsTooEarly;
    rds.before('DescribeDBClusters', (count) => {
      Object.assign(rds.database, idle, steps[count - 1]);
      if (count !== 4) return;
      readsTooEarly = rds.calls.filter((action) => action === 'GetSecretValue');
      throw new ServiceError('RequestExpired', 'Try again.');
    });
    expect((await wait(rds)).json).toMatchObject([{ login: 'accepted' }]);
    expect(readsTooEarly).toEqual([]);
  });

  it('fails at the timeout if the password is refused, even if the database then stops answering', async () => {
    const rds = await bareRds(server);
    const { username, password, versionId } = rds.current();
    await server.db.setPassword(username, 'from-the-snapshot');
    rds.before('DescribeDBClusters', (count) => count === 3 && (rds.database.setup.server.port = CLOSED_PORT));
    const run = await wait(rds, '--timeout 2s');
    expect(run).toMatchObject(failing(`the database refuses version ${versionId}`));
    expect(run.stderr).not.toContain(password);
  });

  it('goes on once a password that was refused has taken effect', async () => {
    const rds = await bareRds(server);
    const { username, password } = rds.current();
    await server.db.setPassword(username, 'from-the-snapshot');
    rds.before('DescribeDBClusters', (count) => count === 3 && server.db.setPassword(username, password));
    expect((await wait(rds)).json).toMatchObject([{ login: 'accepted' }]);
  });

  it('succeeds with a warning if it cannot reach the database, and fails if it distrusts the certificate', async () => {
    const rds = await bareRds(server);
    const distrusted = await wait(rds, '', { trust: [] });
    expect(distrusted).toMatchObject(failing('is not trusted'));
    expect(distrusted.stderr).toContain('set --ca-file');

    rds.database.setup.server.port = CLOSED_PORT;
    const unreachable = await wait(rds);
    expect(unreachable).toMatchObject({
      status: 0,
      json: [{ versionId: rds.current().versionId, login: 'unreachable' }],
      stderr: saying('{"warning":{"message":"Keyturn could not log in, so the password is not verified. Cannot reach'),
    });
    expect(unreachable.stderr).not.toMatch(/worker|check the host/);
  });

  it('takes the secret of a master that RDS does not manage from --secret', async () => {
    const rds = await bareRds(server, { managed: false });
    rds.cloud.secrets.create('plain', 'only-a-password');
    expect(await wait(rds)).toMatchObject(failing('Name the secret that holds it with --secret', 2));
    expect(await wait(rds, '--secret plain')).toMatchObject(failing('is not a JSON object'));
    expect((await wait(rds, '--secret master')).json).toMatchObject([
      { secretArn: rds.cloud.secrets.get('master').arn, login: 'accepted' },
    ]);
  });

  it('waits for another engine only with --no-login', async () => {
    const rds = await bareRds(server, { kind: 'instance', engine: 'oracle-ee' });
    expect(await wait(rds)).toMatchObject(failing('cannot log in to the engine oracle-ee'));
    expect((await wait(rds, '--no-login', { trust: [] })).json).toMatchObject([{ login: 'skipped' }]);
  });

  it.each([
    ['a stopped cluster', { status: 'stopped' }, '', 'The cluster orders-db is stopped'],
    ['a broken cluster', { status: 'storage-full' }, '', 'Give it more storage'],
    ['an impaired secret', { secretStatus: 'impaired' }, '', 'is impaired'],
    ['a cluster that is not in the Region', {}, '--region eu-west-1', 'RDS has no cluster orders-db'],
    ['a database that does not exist', {}, '--dbname gone', 'Name another database with --dbname'],
  ])('fails at once for %s', async (_, state, flags, words) => {
    const rds = await bareRds(server);
    Object.assign(rds.database, state);
    expect(await wait(rds, flags)).toMatchObject(failing(words));
  });

  it.each([
    ['DescribeDBClusters', 'AccessDenied', 'You need rds:DescribeDBClusters'],
    ['GetSecretValue', 'AccessDeniedException', 'secretsmanager:GetSecretValue'],
    ['DescribeDBClusters', 'ExpiredToken', 'Check your AWS credentials'],
  ])("names the caller's own remedy if %s answers %s", async (action, code, words) => {
    const rds = await bareRds(server);
    rds.before(action, () => Promise.reject(new ServiceError(code, 'Refused.', 403)));
    const run = await wait(rds);
    expect(run).toMatchObject(failing(words));
    expect(run.stderr).not.toContain('worker');
  });

  it('says what is missing from the environment, and which cluster an instance belongs to', async () => {
    const rds = await bareRds(server);
    const without = (...names) => ({ env: Object.fromEntries(names.map((name) => [name, undefined])) });
    expect(await wait(rds, '', without('AWS_REGION', 'AWS_DEFAULT_REGION'))).toMatchObject(failing('No AWS Region', 2));
    expect(await wait(rds, '', without('AWS_ACCESS_KEY_ID'))).toMatchObject(failing('your AWS credentials'));
    expect(await runCli(['wait', '--rds-instance', 'orders-db-1'], { env: rds.env })).toMatchObject(
      failing('belongs to the cluster orders-db. Name that with --rds-cluster'),
    );
  });

  it.each([
    ['wait', 'Name one thing to wait for'],
    ['wait orders/app --rds-cluster orders', 'Name one thing to wait for'],
    ['wait orders/app --no-login', '--no-login needs --rds-cluster'],
    ['wait --rds-cluster orders.example.com', 'not an ARN or a host'],
    ['wait --rds-cluster orders --ca-file package.json', 'must hold a certificate'],
  ])('refuses "%s"', async (words, message) => {
    expect(await runCli(words.split(' '))).toMatchObject(failing(message, 2));
  });
});
