import { renameSync } from 'node:fs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { sdkEnvironment } from '../../sandbox/account.js';
import { Postgres } from '../../sandbox/programs/postgres.js';
import { project, runCli } from '../support/cli.js';
import { rolesOn } from '../support/roles.js';
import { shop } from '../support/schemas.js';
import { addUser, usePostgres } from '../support/servers.js';
import { temporaryFolder } from '../support/temporary-folder.js';

const server = usePostgres();
const saying = (words) => expect.stringContaining(words);
const failing = (words) => ({ status: 1, stderr: saying(words) });

/** A config that puts the user in these roles. */
function team({ username }, roles, options) {
  const memberships = roles.map((role) => ({ database: 'orders', username, role }));
  return project(server, { users: {}, memberships, ...options });
}

/** A user whom a config has put in a role. */
async function applied(options) {
  const [roles, user] = [rolesOn(server), await addUser(server)];
  const role = await roles.add();
  const home = team(user, [role], options);
  expect(await home.run('apply')).toMatchObject({ status: 0 });
  return { roles, user, role, home, isMember: async () => (await roles.active(user, role)).length > 0 };
}

describe('withdraw', () => {
  it('revokes only what the config added, can be repeated, and is undone by the next apply', async () => {
    const [roles, user] = [rolesOn(server), await addUser(server)];
    const [ours, undeclared, theirs] = [await roles.add(), await roles.add(), await roles.add()];
    await roles.grant(theirs, user.username);
    const before = await roles.catalog();
    const home = team(user, [ours, theirs, undeclared]);
    const label = (role) => `orders/${user.username} in ${role}`;
    expect(await home.run('withdraw')).toMatchObject({ status: 0, stdout: saying('Nothing to take back') });
    await home.run('apply');
    home.config.memberships.pop();
    home.save();

    const stored = home.read('.keyturn/memberships.json');
    expect(await home.run('withdraw --dry-run')).toMatchObject({
      status: 3,
      stdout: saying(`${label(ours)}: revoke what was added`),
    });
    expect(home.read('.keyturn/memberships.json')).toBe(stored);
    expect(await home.run('--json withdraw')).toMatchObject({
      status: 0,
      json: [
        { membership: label(ours), result: 'removed' },
        { membership: label(theirs), result: 'kept' },
        { membership: label(undeclared), result: 'removed' },
      ],
    });
    expect(await roles.catalog()).toEqual(before);
    for (const again of ['withdraw', 'withdraw --dry-run']) expect(await home.run(again)).toMatchObject({ status: 0 });

    await home.run('apply');
    expect(await roles.active(user, ours, theirs, undeclared)).toEqual([ours, theirs]);
  });

  it('takes access back, and leaves the users, their credentials and their tables', async () => {
    const home = await shop(server);
    home.declare({ migrator: 'owner', app: 'readwrite' });
    await home.run('apply');
    await home.createTable('migrator');
    const credential = home.read('.keyturn/orders.app.json');

    expect(await home.run('withdraw')).toMatchObject({
      status: 0,
      stdout: saying('keeps every right to what it owns'),
    });
    expect(await home.can('app', 'items')).toBe('');
    expect(home.read('.keyturn/orders.app.json')).toBe(credential);
    expect(await home.works()).toBe(true);
    await home.run('apply');
    expect(await home.can('app', 'items')).toBe('read write');
  });

  it.each([
    ['the same store', true],
    ['another store', false],
  ])('leaves what a config with %s declares, until that withdraws too', async (_, isShared) => {
    const options = isShared ? { store: { type: 'file', path: temporaryFolder() } } : {};
    const { user, role, home, isMember } = await applied(options);
    const other = team(user, [role], options);
    await other.run('apply');
    expect(await home.run('withdraw')).toMatchObject({ status: 0, stdout: saying('left in place') });
    expect(await isMember()).toBe(true);
    expect(await other.run('withdraw')).toMatchObject({ status: 0, stdout: saying(': removed') });
    expect(await isMember()).toBe(false);
  });

  it('fails while it cannot revoke, and finishes when it can', async () => {
    const { home, isMember } = await applied();
    expect(await home.run('withdraw', { env: { ADMIN_PASSWORD: 'wrong' } })).toMatchObject(failing('admin-refused'));

    const { admin } = home.orders;
    Object.assign(home.orders, { admin: undefined });
    home.config.memberships = [];
    home.save();
    expect(await home.run('withdraw')).toMatchObject(failing('no longer has its server and admin'));
    expect(await isMember()).toBe(true);

    Object.assign(home.orders, { admin });
    home.save();
    expect(await home.run('withdraw')).toMatchObject({ status: 0 });
    expect(await isMember()).toBe(false);
  });

  it('is not needed during a pause for a membership that left the config, since apply revokes that', async () => {
    const { home, isMember } = await applied();
    expect(await home.run('pause orders --for 1h')).toMatchObject({ status: 0 });
    home.config.memberships.pop();
    home.save();
    expect(await home.run('apply')).toMatchObject({ status: 0, stdout: saying('removed') });
    expect(await isMember()).toBe(false);
  });

  it('fails during a pause, which resume ends even if the membership is no longer declared', async () => {
    const { home, isMember } = await applied();
    await home.run('pause orders --for 1h');
    home.config.memberships = [];
    home.save();
    expect(await home.run('withdraw')).toMatchObject(failing('paused until'));
    expect(await isMember()).toBe(true);
    await home.run('resume');
    expect(await home.run('withdraw')).toMatchObject({ status: 0 });
    expect(await isMember()).toBe(false);
  });

  it('revokes nothing on another server, and follows the same one to a new address', async () => {
    const { roles, user, role, home, isMember } = await applied();
    const other = await Postgres.start();
    onTestFinished(() => other.remove());
    const elsewhere = { db: other, engine: 'postgres', admin: await other.addAdmin(server.admin.username) };
    await addUser(elsewhere, user.username);
    await rolesOn(elsewhere).add(role);
    await other.query(`GRANT ${roles.name(role)} TO ${user.username}`, elsewhere.admin);
    const before = await rolesOn(elsewhere).catalog();

    Object.assign(home.orders, { port: other.port, tls: 'disable' });
    home.save();
    const env = { ADMIN_PASSWORD: elsewhere.admin.password };
    expect(await home.run('withdraw', { env })).toMatchObject(failing('is the same server, so it revoked nothing'));
    expect(await rolesOn(elsewhere).catalog()).toEqual(before);

    Object.assign(home.orders, {
      host: server.db.host === 'localhost' ? '127.0.0.1' : 'localhost',
      port: server.db.port,
    });
    home.save();
    expect(await home.run('withdraw')).toMatchObject({ status: 0 });
    expect(await isMember()).toBe(false);
  });

  it('warns if the store knows the config under another path', async () => {
    const { home, isMember } = await applied();
    renameSync(home.path('keyturn.yaml'), home.path('moved.yaml'));
    expect(await home.run('--config moved.yaml withdraw')).toMatchObject({
      status: 0,
      stderr: saying('records it for the config "../keyturn.yaml"'),
    });
    expect(await isMember()).toBe(true);
  });

  it('is refused on a stack', async () => {
    const service = await (await import('../support/deployment.js')).Deployment.start(server);
    await service.deploy({});
    const run = await runCli(['--stack', 'Keyturn', 'withdraw'], { env: sdkEnvironment(service.sandbox.endpoint) });
    expect(run).toMatchObject({ status: 2, stderr: saying('withdraw is for a config with "store:"') });
  });
});
