import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { sdkEnvironment } from '../../sandbox/account.js';
import { DAY, HOUR, MINUTE } from '../../shared/schema/duration.js';
import { reasons, runCli } from '../support/cli.js';
import { Deployment, unique, usePostgres } from '../support/deployment.js';
import { addRds, deployRds, snapshot } from '../support/rds.js';
import { temporaryFolder } from '../support/temporary-folder.js';

const server = usePostgres();
const saying = (words) => expect.stringContaining(words);
const keyturn = ({ sandbox }, words, options) =>
  runCli(['--stack', 'Keyturn', ...words.split(' ')], { env: sdkEnvironment(sandbox.endpoint), ...options });

/** Lets the sandbox's time run fast until the command has ended. */
async function withFastClock(service, running) {
  let hasEnded = false;
  void running.then(() => (hasEnded = true));
  while (!hasEnded)
    await Promise.all([service.sandbox.pass(20_000), new Promise((resolve) => setTimeout(resolve, 100))]);
  return running;
}

describe('the command, on a deployed stack', () => {
  it('has the service rotate, check, repair, import and reset, and waits for each', async () => {
    const service = await Deployment.start(server);
    const { username } = await service.adopt();
    const rotated = await keyturn(service, '--json rotate orders/app --request-id A');
    expect(rotated.json).toMatchObject([{ detail: { reason: 'manual', versionId: service.current().versionId } }]);
    expect(await keyturn(service, '--json rotate --all --request-id A')).toMatchObject({ status: 0, stdout: '' });

    await server.postgres.setPassword(username, 'set-by-hand');
    expect((await keyturn(service, 'check')).status).toBe(3);
    expect((await keyturn(service, 'import orders/app', { input: 'not-the-one' })).status).toBe(1);
    expect((await keyturn(service, 'import orders/app', { input: 'set-by-hand' })).status).toBe(0);
    expect(JSON.parse((await keyturn(service, 'get orders/app')).stdout)).toMatchObject({
      username,
      password: 'set-by-hand',
    });
    await server.postgres.setPassword(username, 'set-by-hand-again');
    expect(reasons(await keyturn(service, '--json check --repair'))).toEqual(['Drift Detected', 'drift']);
    expect((await keyturn(service, 'reset orders/app')).stdout).toMatch(/\d sessions? (is|are) still open/);
    expect([(await keyturn(service, 'history orders/app')).stdout, await service.works()]).toEqual([
      saying('reset'),
      true,
    ]);
  });

  it('rotates an admin that is a credential too only while no other is at work', async () => {
    const service = await Deployment.start(server);
    const [admin, users] = [await server.db.addAdmin(unique('admin')), {}];
    service.cloud.secrets.create('own-admin', JSON.stringify(admin));
    for (const key of ['a', 'z']) users[key] = { username: unique(key), create: true };
    const orders = service.database({ admin: { secret: 'own-admin' }, users });
    const ops = service.database({
      admin: undefined,
      users: { admin: { username: admin.username, secret: 'own-admin' } },
    });
    await service.deployConfig({ databases: { orders, ops } });
    const steps = [];
    service.cloud.events.listeners.add(
      ({ source, detail }) => source === 'keyturn' && steps.push(`changed ${detail.credential}`),
    );
    service.cloud.gateway.interceptors.add(({ action, input, caller }, proceed) => {
      if (!caller && action.startsWith('SendMessage'))
        steps.push(`asked ${/\w+\/\w+(?=\\")/.exec(JSON.stringify(input))}`);
      return proceed();
    });
    expect(await keyturn(service, 'rotate --all')).toMatchObject({ status: 0 });
    expect(steps.slice(0, 2)).toEqual(['asked ops/admin', 'changed ops/admin']);
    expect(steps).toHaveLength(6);
  });

  it('prints what has been done when it is stopped while the service keeps trying an earlier credential', async () => {
    const service = await Deployment.start(server);
    const admin = await server.db.addAdmin(unique('admin'));
    service.cloud.secrets.create('own-admin', JSON.stringify(admin));
    const users = () => ({ app: { username: unique('app'), create: true } });
    const first = service.database({ admin: { secret: 'own-admin' }, users: users() });
    await service.deployConfig({ databases: { first, second: service.database({ users: users() }) } });
    await server.postgres.setPassword(admin.username, 'set-by-hand');
    service.events.length = 0;
    const running = keyturn(service, '--json rotate --all');
    // Once the command has read an answer, it reads the ledger again only to follow the credential that waits.
    const reads = () => service.calls.filter(({ caller, action }) => !caller && action === 'GetItem').length;
    await expect.poll(() => service.changes).toHaveLength(1);
    const before = reads();
    await expect.poll(reads).toBeGreaterThan(before + 4);
    running.child.kill('SIGTERM');
    expect(await running).toMatchObject({ status: 130, stdout: saying('"credential":"second/app"') });
  });

  it('finds the stack from a config without a store, and refuses to apply that', async () => {
    const service = await Deployment.start(server);
    await service.adopt();
    const options = { cwd: temporaryFolder(), env: sdkEnvironment(service.sandbox.endpoint) };
    writeFileSync(join(options.cwd, 'keyturn.yaml'), 'databases: {}');
    expect((await runCli(['status'], options)).stdout).toMatch(/orders\/app +ok/);
    expect(await runCli(['apply'], options)).toMatchObject({ status: 2, stderr: saying('cdk deploy') });
    expect(await runCli(['--stack', 'Other', 'status'], options)).toMatchObject({
      status: 2,
      stderr: saying('Cannot find the stack Other'),
    });
  });

  it("has the worker examine itself, and passes on a failure's remedy", async () => {
    const service = await Deployment.start(server);
    await service.adopt();
    expect((await keyturn(service, '--json doctor')).json[0].map(({ result }) => result)).toEqual(Array(7).fill('ok'));
    service.cloud.secrets.get('admin').put('{}');
    await Promise.all(service.cloud.lambda.instances.map((instance) => instance.kill()));
    expect(await keyturn(service, 'doctor')).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/admin +failed/),
    });
    expect(service.events).toEqual([]);
    expect(await keyturn(service, 'rotate orders/app')).toMatchObject({
      status: 1,
      stderr: saying('admin-secret-invalid'),
    });
  });

  it('pauses across a deploy, with no overdue alarm, until the pause ends by itself', async () => {
    const service = await Deployment.start(server);
    const { username } = await service.adopt({ user: { schedule: 'rate(1 day)' } });
    await keyturn(service, 'pause orders --for 3d');
    await service.deploy({ app: { username, secret: 'app', schedule: 'rate(1 day)', rotateWhenChanged: { a: '1' } } });
    await service.request();
    const log = server.postgres.log.length;
    for (let day = 0; day < 2; day++) await service.sandbox.advance(DAY + 2 * HOUR);
    expect([service.events, service.metric('RotationOverdue'), server.postgres.log.slice(log)]).toEqual([[], 0, '']);
    await service.sandbox.advance(20 * HOUR + MINUTE);
    expect([service.changes.length, await service.works()]).toEqual([1, true]);
  });

  it("waits for a master's settled version, follows a rotation by RDS, and says that a pause does not stop those", async () => {
    const service = await Deployment.start(server);
    const database = await addRds(service);
    await deployRds(service, database, { master: { mode: 'manage' } });
    const rotated = await withFastClock(service, keyturn(service, '--json rotate orders/master'));
    expect([rotated.status, rotated.json]).toMatchObject([0, [{ detail: { versionId: database.secret.get().id } }]]);

    const restored = await (await snapshot(service, database))();
    const { stdout } = await withFastClock(service, keyturn(service, 'wait orders/master'));
    expect([stdout, restored.secret.versions.size]).toEqual([`${restored.secret.get().id}\n`, 2]);
    expect((await keyturn(service, 'pause orders/master --for 1h')).stdout).toContain("RDS's own rotation");
  });
});
