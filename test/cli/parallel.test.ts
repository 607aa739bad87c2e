/** The command on many credentials at once. Speed is the benchmark's subject; these count what the servers see. */
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { describe, expect, it, onTestFinished } from 'vitest';
import { project } from '../support/cli.js';
import { describeMySqlEngines } from '../support/engines.js';
import { unique, usePostgres } from '../support/servers.js';

const server = usePostgres();
const keysOf = (count) => Array.from({ length: count }, (_, index) => `u${index}`);
const usersOf = (count, more) =>
  Object.fromEntries(keysOf(count).map((key) => [key, { username: unique(key), create: true, ...more }]));
const changed = ({ json }) =>
  json.flatMap((event) => (event['detail-type'] === 'Credential Changed' ? event.detail.credential : []));

/**
 * A second port of the server, which counts connections. While `isSilent` is set, it takes them and never answers.
 * `hold` delays its answers until the function that it returns is called.
 */
async function door() {
  const [sockets, seen] = [new Set(), { all: 0, most: 0, isSilent: false }];
  let held;
  const listener = createServer({ noDelay: true }, async (client) => {
    sockets.add(client.on('error', () => undefined));
    for (const event of ['end', 'close']) client.on(event, () => sockets.delete(client));
    Object.assign(seen, { all: seen.all + 1, most: Math.max(seen.most, sockets.size) });
    if (seen.isSilent) return;
    if (held) await held;
    const { host, port } = server.db;
    const upstream = connect({ host, port, noDelay: true });
    for (const event of ['error', 'close']) upstream.on(event, () => client.destroy());
    client.pipe(upstream).pipe(client);
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void (listener.close(), sockets.forEach((socket) => socket.destroy())));
  const hold = () => {
    let release;
    held = new Promise((resolve) => (release = resolve));
    return release;
  };
  return Object.assign(seen, { port: listener.address().port, hold });
}

async function expectAllWork(app, ids, { db } = server) {
  for (const id of ids) {
    const { versions, labels } = JSON.parse(app.read(`.keyturn/${id.replace('/', '.')}.json`));
    expect(await db.accepts(JSON.parse(versions[labels.current])), id).toBe(true);
  }
}

describe('many credentials', () => {
  it('are worked on side by side, over a bounded number of connections, and reported in order', async () => {
    const seen = await door();
    const app = project(server, { users: usersOf(20), database: { port: seen.port } });
    const ids = keysOf(20).map((key) => `orders/${key}`);
    expect(changed(await app.run('--json apply'))).toEqual(ids);
    Object.assign(seen, { all: 0, most: 0 });
    expect(changed(await app.run('--json rotate --all'))).toEqual(ids);
    // Each new password has a login of its own, and the admin's connections are passed on from job to job.
    expect(seen.all).toBeGreaterThan(20);
    expect(seen.all).toBeLessThan(40);
    // The door may hear of a connection's end just after the next has arrived.
    expect(seen.most).toBeGreaterThan(4);
    expect(seen.most).toBeLessThanOrEqual(12 + 4);
    await expectAllWork(app, ids);
  });

  it('all get their turn with an admin that may connect only once, on a database that is closed to others', async () => {
    const [admin, dbname] = [await server.db.addAdmin(unique('admin')), unique('closed')];
    await server.db.query(`CREATE DATABASE ${dbname}`, admin);
    await server.db.query(`REVOKE CONNECT ON DATABASE ${dbname} FROM PUBLIC`, admin);
    const app = project({ ...server, admin }, { users: usersOf(12), database: { dbname } });
    expect(await app.run('apply')).toMatchObject({ status: 0, stderr: expect.not.stringContaining('error') });
    await server.db.query(`ALTER ROLE ${admin.username} CONNECTION LIMIT 1`);
    const rotated = await app.run('--json rotate --all');
    expect({ status: rotated.status, events: rotated.json.length }, rotated.stderr).toEqual({ status: 0, events: 12 });
  });

  it('all get on the list of grace periods', async () => {
    const app = project(server, { users: usersOf(8, { strategy: 'overlap' }) });
    await app.run('apply');
    expect(await app.run('rotate --all')).toMatchObject({ status: 0 });
    expect(Object.keys(JSON.parse(app.read('.keyturn/grace-periods.json')).credentials)).toHaveLength(8);
  });

  it('wait for their admin when that is rotated too', async () => {
    const admin = await server.db.addAdmin(unique('admin'));
    const app = project(server, { users: usersOf(8), database: { admin: { secret: 'ops/admin' } } });
    const ops = { ...app.orders, admin: undefined, users: { admin: { username: admin.username } } };
    app.config.databases = { ops, orders: app.orders };
    app.save();
    await app.run('import ops/admin', { input: admin.password });
    for (const words of ['apply', 'rotate --all']) expect(await app.run(words), words).toMatchObject({ status: 0 });
    await expectAllWork(app, ['ops/admin', 'orders/u0', 'orders/u7']);
  });

  it.each([
    ['onEvent', (alone) => ({ users: usersOf(4), onEvent: alone })],
    [
      'a store',
      (alone) => ({
        users: usersOf(3),
        store: {
          type: 'exec',
          get: '[ ! -e $KEYTURN_KEY ] || cat $KEYTURN_KEY',
          put: 'cat > $KEYTURN_KEY',
          validate: alone,
        },
      }),
    ],
    [
      'reload',
      (reload) => ({
        users: Object.fromEntries(
          Object.entries(usersOf(4)).map(([key, user]) => [
            key,
            { ...user, deliver: [{ file: `${key}.env`, format: 'dotenv', reload }] },
          ]),
        ),
      }),
    ],
  ])('never run two commands of %s at once', async (_, optionsWith) => {
    const app = project(server, optionsWith('mkdir busy && sleep 0.1 && rmdir busy && touch ran'));
    expect({ status: (await app.run('apply')).status, hasRun: existsSync(app.path('ran')) }).toEqual({
      status: 0,
      hasRun: true,
    });
  });

  it('on a silent server hold up no other, and are not all waited for', async () => {
    const silent = Object.assign(await door(), { isSilent: true });
    const app = project(server, { users: usersOf(3) });
    app.config.databases = { dead: { ...app.orders, port: silent.port, users: usersOf(20) }, orders: app.orders };
    app.save();
    const running = app.run('apply');
    await expect.poll(() => existsSync(app.path('.keyturn/orders.u2.json'))).toBe(true);
    expect(silent.all).toBeLessThanOrEqual(6);

    const { status, stderr, stdout } = await running;
    const failed = [...stderr.matchAll(/^error: dead\/(\w+): .*\(database-unreachable\)$/gm)].map(([, key]) => key);
    expect({ status, failed }).toEqual({ status: 1, failed: keysOf(20) });
    expect(stderr).toMatch(/\d of 23 done; working on dead\/u0 and \d more/);
    expect(stdout).toContain('orders/u2: changed');
    expect(silent.all).toBeLessThanOrEqual(7);
  });

  it('stop at Ctrl-C, once those that have begun are finished and reported', async () => {
    const app = project(server, { users: usersOf(100) });
    const running = app.run('--json apply');
    await once(running.child.stdout, 'data');
    running.child.kill('SIGINT');
    const ended = await running;
    const begun = readdirSync(app.path('.keyturn')).filter((name) => name.startsWith('orders.'));
    expect({ status: ended.status, reported: changed(ended).length }).toEqual({ status: 130, reported: begun.length });
    expect(begun.length).toBeLessThan(100);
    await expectAllWork(app, changed(ended));
  });

  it('end as interrupted even if all had begun, so that a script does not go on', async () => {
    const seen = await door();
    const app = project(server, { users: usersOf(3), database: { port: seen.port } });
    await app.run('apply');
    seen.all = 0;
    const release = seen.hold();
    const running = app.run('--json rotate --all');
    await expect.poll(() => seen.all).toBeGreaterThanOrEqual(3);
    running.child.kill('SIGTERM');
    await once(running.child.stderr, 'data');
    release();
    const ended = await running;
    expect({ status: ended.status, reported: changed(ended).length }).toEqual({ status: 130, reported: 3 });
  });
});

/** `leave(count)` makes the server take that many connections, and no more. */
function itLocksNobodyOut(crowded, leave) {
  it('locks nobody out', async () => {
    const overlap = crowded.engine === 'mariadb' ? {} : usersOf(4, { strategy: 'overlap' });
    const app = project(crowded, { users: { ...usersOf(14), ...overlap } });
    await app.run('apply');
    const restore = await leave(3);
    const { status, stderr } = await app.run('rotate --all');
    await restore();
    expect(status, stderr).toBe(0);
    await expectAllWork(
      app,
      keysOf(14).map((key) => `orders/${key}`),
      crowded,
    );
  });
}

describe('with room for only three connections, PostgreSQL', () => {
  const settings = { max_connections: '3', superuser_reserved_connections: '0', max_wal_senders: '0' };
  const crowded = usePostgres({ settings, rules: ['host all +shut_out 127.0.0.1/32 reject'] });
  const ids = keysOf(10).map((key) => `orders/${key}`);
  itLocksNobodyOut(crowded, () => () => undefined);

  it('gets every old password back when the new ones cannot be verified', async () => {
    const users = usersOf(10);
    const app = project(crowded, { users });
    await app.run('apply');
    const names = Object.values(users).map(({ username }) => username);
    await crowded.db.query(`CREATE ROLE shut_out ROLE ${names}`);
    const { stderr } = await app.run('rotate --all');
    await crowded.db.query('DROP ROLE shut_out');
    expect(stderr.match(/The old password was put back/g), stderr).toHaveLength(10);
    await expectAllWork(app, ids, crowded);
  });

  it('rotates users that must log in before the admin does, as when they leave overlap', async () => {
    const app = project(crowded, { users: usersOf(10, { strategy: 'overlap' }) });
    await app.run('apply');
    await app.run('rotate --all');
    for (const user of Object.values(app.orders.users)) delete user.strategy;
    app.save();
    const { status, stderr } = await app.run('rotate --all --end-grace');
    expect(status, stderr).toBe(0);
    await expectAllWork(app, ids, crowded);
  });

  it('passes doctor', async () => {
    const app = project(crowded, { users: usersOf(10) });
    await app.run('apply');
    const { status, stdout } = await app.run('doctor');
    expect(status, stdout).toBe(0);
  });
});

describeMySqlEngines('with room for only three connections,', (crowded) =>
  itLocksNobodyOut(crowded, async (count) => {
    // MariaDB allows no lower limit than ten, so the test takes the rest.
    await crowded.db.query('SET GLOBAL max_connections = 10');
    const taken = await Promise.all(Array.from({ length: 10 - count }, () => crowded.db.connect()));
    return () => Promise.all(taken.map((connection) => connection.end()));
  }),
);
