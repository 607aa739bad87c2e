import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { describe, expect, it, onTestFinished } from 'vitest';
import { Postgres } from '../../sandbox/programs/postgres.js';
import { CERTIFICATE_NAME, freePort } from '../../sandbox/programs/server-process.js';
import { targetFor } from '../../shared/targets/table.js';
import { trustedByDefault } from '../../shared/targets/tls.js';
import { addUser, unique, usePostgres } from '../support/deployment.js';
import { describeWith } from '../support/tools.js';
import { definitionOf } from '../support/world.js';

const failure = (code, words = '') => ({ code, message: expect.stringContaining(words) });

/** `stored` holds the admin's versions by stage. */
function targetOn({ postgres, admin }, { stored = { current: admin }, cache = new Map(), database, ...changes }) {
  const place = {
    host: postgres.host,
    port: postgres.port,
    dbname: 'postgres',
    tls: { mode: 'verify-full', ca: postgres.ca },
  };
  const store = { read: async (_, stage) => stored[stage] && { id: stage, text: JSON.stringify(stored[stage]) } };
  return targetFor(definitionOf({ ...changes, database: { ...place, ...database } }), store, cache);
}

async function apply(target, password, own) {
  const change = await target.open(own);
  return change.apply(password).finally(() => change.close());
}

function contract(bin) {
  const rules = ['host all trusted 127.0.0.1/32 trust', 'host all barred 127.0.0.1/32 reject'];
  const server = usePostgres({ bin, rules, settings: { shared_preload_libraries: 'passwordcheck' } });
  const existing = async (changes = {}, attributes) => {
    const login = await addUser(server, changes.username, attributes);
    return { ...login, target: await targetOn(server, { username: login.username, ...changes }) };
  };

  it.each([true, false])('changes a password in place (admin: %s), and sends only a verifier', async (admin) => {
    const { target, password, username } = await existing({ admin });
    const next = unique('next');
    expect(await apply(target, next, password)).toBe('applied');
    expect([await target.login(next), await target.login(password)]).toEqual(['accepted', 'refused']);
    expect(server.postgres.log).toContain(`ALTER ROLE "${username}" PASSWORD 'SCRAM-SHA-256$4096:`);
    expect(server.postgres.log).not.toContain(next);
  });

  it.each([
    'Mixed Case',
    `quote"d`,
    `it's; DROP ROLE admin; --`,
    'back\\slash$1',
    'süß 名前',
    'select',
    'current_user',
    'x'.repeat(63),
  ])('creates and rotates the role %j', async (username) => {
    const target = await targetOn(server, { username, create: true });
    await apply(target, 'first-password');
    await apply(await targetOn(server, { username, admin: false }), 'second-password', 'first-password');
    expect(await server.postgres.query('SELECT session_user::text', { username, password: 'second-password' })).toEqual(
      [{ session_user: username }],
    );
  });

  it('case 15: changes Billing and leaves billing alone', async () => {
    const lower = await addUser(server, 'billing');
    const { target, password } = await existing({ username: 'Billing' });
    await apply(target, 'next-password');
    expect([await server.postgres.accepts(lower), await target.login(password)]).toEqual([true, 'refused']);
  });

  it('keeps the role, with its objects, memberships and settings', async () => {
    const { target, username } = await existing({}, 'CREATEDB CONNECTION LIMIT 7');
    await server.postgres.query(
      `CREATE SCHEMA AUTHORIZATION ${username}; GRANT pg_monitor TO ${username}; ALTER ROLE ${username} SET work_mem = '9MB'`,
    );
    const facts = `SELECT r.*, pg_has_role(r.oid, 'pg_monitor', 'MEMBER'), n.nspname FROM pg_roles r JOIN pg_namespace n ON n.nspowner = r.oid WHERE rolname = '${username}'`;
    const before = await server.postgres.query(facts);
    await apply(target, 'next-password');
    expect(before).toHaveLength(1);
    expect(await server.postgres.query(facts)).toEqual(before);
  });

  it('lets a user change its own password though it acts as another role, read-only', async () => {
    const { target, username, password } = await existing({ admin: false });
    const settings = ['role = pg_monitor', 'default_transaction_read_only = on'].map(
      (each) => `ALTER ROLE ${username} SET ${each}`,
    );
    await server.postgres.query(`GRANT pg_monitor TO ${username}; ${settings.join(';')}`);
    await apply(target, 'next-password', password);
    expect(await target.login('next-password')).toBe('accepted');
  });

  it.each([
    ['NOLOGIN', 'may not log in'],
    ['CONNECTION LIMIT 0', 'may not log in'],
    ["VALID UNTIL '2001-01-01'", 'has expired'],
  ])('leaves a user with %s disabled', async (clause, words) => {
    const { target, username } = await existing({ create: true });
    await server.postgres.query(`ALTER ROLE ${username} ${clause}`);
    await expect(target.open()).rejects.toMatchObject(failure('user-disabled', words));
    await expect(target.explainRefusal()).rejects.toMatchObject(failure('user-disabled', words));
  });

  it('accepts the password of a user whose pool fills its connection limit', async () => {
    const { target, ...login } = await existing({}, 'CONNECTION LIMIT 1');
    const held = await server.postgres.connect(login);
    onTestFinished(() => held.end());
    expect([await target.login(login.password), await target.login('wrong')]).toEqual(['accepted', 'refused']);
  });

  it('takes nothing but a wrong password for a refusal', async () => {
    const login = async (changes) => existing(changes).then(({ target, password }) => target.login(password));
    await expect(login({ username: 'barred' })).rejects.toMatchObject(failure('login-denied', 'pg_hba.conf'));
    await expect(login({ username: 'trusted' })).rejects.toMatchObject(failure('password-unchecked', 'scram-sha-256'));
    await expect(login({ database: { dbname: 'absent' } })).rejects.toMatchObject(
      failure('login-denied', 'Correct dbname'),
    );
  });

  it('lets a new user into a database that is closed to the public', async () => {
    await server.postgres.query('CREATE DATABASE closed', server.admin);
    await server.postgres.query('REVOKE CONNECT ON DATABASE closed FROM PUBLIC');
    const target = await targetOn(server, { username: unique('new'), create: true, database: { dbname: 'closed' } });
    await apply(target, 'first-password');
    expect(await target.login('first-password')).toBe('accepted');
  });

  it('names the privilege that the admin lacks, with a statement that cures it', async () => {
    const weak = await addUser(server);
    const username = unique('foreign');
    await server.postgres.query(`CREATE ROLE ${username} LOGIN`);
    const target = await targetOn(server, { username, stored: { current: weak } });
    const [{ server_version_num: version }] = await server.postgres.query('SHOW server_version_num');
    for (const lacking of version >= 160000 ? ['CREATEROLE', 'ADMIN OPTION'] : ['CREATEROLE']) {
      const error = await target.open().catch((thrown) => thrown);
      expect(error).toMatchObject(failure('privilege-missing', lacking));
      await server.postgres.query(error.message.split('run: ')[1]);
    }
    expect(await apply(target, 'next-password')).toBe('applied');
  });

  it('refuses to change the admin through itself', async () => {
    await expect((await targetOn(server, { username: 'admin' })).open()).rejects.toMatchObject(
      failure('definition-invalid', 'admin itself'),
    );
  });

  it('case 14: knows that a password which the policy rejects was not applied', async () => {
    const { target, username, password } = await existing();
    const { unapplied } = await apply(target, username);
    expect(unapplied).toMatchObject(failure('password-rejected', 'password must not equal user name'));
    expect(await target.login(password)).toBe('accepted');
  });

  it('H6: has the server end a blocked ALTER, so that it cannot commit later', async () => {
    const { target, username, password } = await existing();
    const blocker = await server.postgres.connect();
    await blocker.query(`BEGIN; ALTER ROLE ${username} CONNECTION LIMIT 9`);
    const { unapplied } = await apply(target, 'late-password');
    await blocker.query('ROLLBACK').finally(() => blocker.end());
    expect(unapplied).toMatchObject(failure('database-busy', '55P03'));
    expect(await target.login(password)).toBe('accepted');
  });

  it('H9: gets past a cached admin password, and a current one that is being replaced', async () => {
    const admin = await server.postgres.addAdmin(unique('admin'));
    const stored = { current: admin };
    const target = await targetOn(server, { username: unique('new'), create: true, stored });
    await apply(target, 'password-1');
    await server.postgres.setPassword(admin.username, 'rotated-1');
    await expect(target.open()).rejects.toMatchObject(failure('admin-refused'));
    stored.pending = { ...admin, password: 'rotated-1' };
    expect(await apply(target, 'password-2')).toBe('applied');
    await server.postgres.setPassword(admin.username, 'rotated-2');
    stored.current = { ...admin, password: 'rotated-2' };
    expect(await apply(target, 'password-3')).toBe('applied');
  });
}

describe('the installed PostgreSQL', () => contract(undefined));
describeWith('postgres-13', 'PostgreSQL 13', contract);
describeWith('postgres-18', 'PostgreSQL 18', contract);

describe('connecting', () => {
  const server = usePostgres();
  const login = async (database, on = server) =>
    (await targetOn(on, { username: 'admin', database })).login(server.admin.password);

  it('case 9: names serverName for an alias, tries nothing in plain text, and works once it is set', async () => {
    const tls = { mode: 'verify-full', ca: server.postgres.ca };
    const before = server.postgres.log.length;
    await expect(login({ host: 'localhost', tls })).rejects.toMatchObject(failure('tls-failed', 'serverName'));
    await expect(login({ tls: { ...tls, serverName: 'other.test' } })).rejects.toMatchObject(
      failure('tls-failed', 'serverName'),
    );
    expect(server.postgres.log.slice(before)).not.toContain('admin');
    expect(await login({ host: 'localhost', tls: { ...tls, serverName: CERTIFICATE_NAME } })).toBe('accepted');
  });

  it('refuses an unknown CA, whatever the environment says', async () => {
    Object.assign(process.env, { PGSSLMODE: 'no-verify' });
    onTestFinished(() => void delete process.env.PGSSLMODE);
    await expect(login({ tls: { mode: 'verify-full' } })).rejects.toMatchObject(failure('tls-failed', 'tls.ca'));
  });

  it('trusts the RDS CAs and the public roots by default', async () => {
    const subjects = (await trustedByDefault()).map((pem) => new X509Certificate(pem).subject).join('\n');
    expect(subjects).toContain('Amazon RDS us-east-1 Root CA RSA2048 G1');
    expect(subjects).toContain('Amazon Root CA 1');
  });

  it('does not fall back when the server has no TLS, unless TLS is disabled', async () => {
    const postgres = await Postgres.start({ settings: { ssl: 'off' } });
    onTestFinished(() => postgres.remove());
    await expect(login({}, { postgres })).rejects.toMatchObject(failure('tls-failed', 'tls: disable'));
    expect(await login({ tls: { mode: 'disable' } }, { postgres })).toBe('refused');
  });

  it('case 10: names host, port and the likely cause, for a closed port and a silent one', async () => {
    const closed = await freePort();
    await expect(login({ port: closed })).rejects.toMatchObject(failure('database-unreachable', `127.0.0.1:${closed}`));
    const silent = createServer((socket) => socket.on('error', () => undefined));
    await once(silent.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void silent.close());
    await expect(login({ port: silent.address().port })).rejects.toMatchObject(
      failure('database-unreachable', 'security group'),
    );
  });
});
