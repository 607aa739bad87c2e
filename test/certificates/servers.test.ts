/** The built command and the client, against real servers that require a client certificate. */
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { createMysqlPool, createPgPool, CredentialCache } from '../../client/index.js';
import { MongoDb } from '../../sandbox/programs/mongodb.js';
import { toolBin } from '../../sandbox/programs/programs.js';
import { Valkey } from '../../sandbox/programs/valkey.js';
import { reasons } from '../support/cli.js';
import { describeMySqlEngines } from '../support/engines.js';
import { addUser, unique, usePostgres } from '../support/servers.js';
import { temporaryFolder } from '../support/temporary-folder.js';
import { describeWith } from '../support/tools.js';
import { AS_CA, caOf, certifiedProject, issue } from './issue.js';

/** Naming stderr makes a failed comparison show it. */
const SUCCESS = { status: 0, stderr: expect.not.stringContaining('error:') };

async function applied(server, user, options, pair) {
  const username = unique('app');
  const app = certifiedProject(server, { users: { app: { username, create: true, ...user } }, ...options }, pair);
  expect(await app.run('apply')).toMatchObject(SUCCESS);
  return { ...app, username };
}

const storedVersions = ({ folder }) =>
  JSON.parse(readFileSync(join(folder, '.keyturn/orders.app.json'), 'utf8')).versions;

/** Asks for a repair, and expects a failure with this cause in its place. */
async function expectNoDrift(app, cause) {
  const before = storedVersions(app);
  const { status, stdout, stderr } = await app.run('--json check --repair');
  expect(stdout + stderr).toMatch(cause);
  expect(stdout).not.toMatch(/drift/i);
  expect(status).toBe(1);
  expect(storedVersions(app)).toEqual(before);
}

async function expectRepair({ db }, app) {
  await db.setPassword(app.username, 'by-hand');
  expect(reasons(await app.run('--json check --repair'))).toEqual(['Drift Detected', 'drift']);
}

async function expectRefusals(server, app) {
  app.present(undefined);
  await expectNoDrift(app, /requires a (valid )?client certificate/);
  app.present(issue(undefined));
  await expectNoDrift(app, /trusts? (its|the) issuer/);
  app.present(issue(caOf(server), '/CN=keyturn', { days: -1 }));
  await expectNoDrift(app, /it expired on/);
}

async function expectPoolsToConnect(server, app) {
  const file = app.path('db.env');
  const [create, driver] = server.postgres ? [createPgPool, pg] : [createMysqlPool, mysql];
  const pool = create(driver, new CredentialCache({ file }));
  onTestFinished(() => pool.end());
  await pool.query('SELECT 1');
  expect(inspect(pool, { depth: 12 })).not.toContain(app.pair.key.split('\n')[2]);

  writeFileSync(file, app.read('db.env').replaceAll(/^DB_SSL(CERT|KEY)=.*/gm, ''));
  const without = create(driver, new CredentialCache({ file }));
  const withOwn = create(driver, new CredentialCache({ file }), { clientCertificate: app.pair });
  onTestFinished(() => Promise.all([without.end(), withOwn.end()]));
  await withOwn.query('SELECT 1');
  await expect(without.query('SELECT 1')).rejects.toThrow(/valid client certificate|Access denied/);
}

describe('PostgreSQL with client certificates', () => {
  const server = usePostgres({
    settings: { ssl_ca_file: '../ca.pem' },
    rules: [
      'hostssl all postgres all scram-sha-256',
      'hostssl all +by_cert all cert',
      'hostssl all +by_name all scram-sha-256 clientcert=verify-full',
      'hostssl all +by_name_plain all password clientcert=verify-full',
      'hostssl all all all scram-sha-256 clientcert=verify-ca',
    ],
  });
  beforeAll(async () => {
    await server.db.query('CREATE ROLE by_cert; CREATE ROLE by_name; CREATE ROLE by_name_plain');
    await server.db.query('CREATE ROLE readers; GRANT readers TO admin WITH ADMIN OPTION');
  });
  const psql = ['psql', '-XAtc', 'SELECT client_dn FROM pg_stat_ssl WHERE pid = pg_backend_pid()'];

  it('rotates with a chain, stores nothing of it, and takes a renewal or a move for no change', async () => {
    const intermediate = issue(caOf(server), '/CN=Intermediate', AS_CA);
    const leaf = issue(intermediate);
    const options = { memberships: [{ credential: 'orders/app', role: 'readers' }], onEvent: 'cat >> events' };
    const app = await applied(server, { strategy: 'overlap' }, options, {
      ...leaf,
      cert: leaf.cert + intermediate.cert,
    });
    for (const command of ['rotate orders/app', 'doctor', 'discover'])
      expect(await app.run(command), command).toMatchObject(SUCCESS);
    const documents = readdirSync(app.path('.keyturn')).filter((name) => name.endsWith('.json'));
    expect(documents).toContain('memberships.json');
    for (const name of ['events', ...documents.map((each) => `.keyturn/${each}`)])
      expect(app.read(name), name).not.toMatch(/PRIVATE KEY|client\.(key|pem)/);

    const before = storedVersions(app);
    app.present(issue(caOf(server)));
    const moved = temporaryFolder();
    cpSync(app.folder, moved, { recursive: true });
    expect(await app.run('apply', { cwd: moved })).toMatchObject(SUCCESS);
    expect(storedVersions({ folder: moved })).toEqual(before);
  });

  it('gives psql and the pools the paths of the certificate and the key', async () => {
    const deliver = [
      { file: 'db.env', format: 'dotenv' },
      { file: 'service', format: 'pg-service' },
    ];
    const app = await applied(server, { deliver });
    writeFileSync(app.path('template'), '{{sslcert}} {{sslkey}}');
    const script = [
      '"$@"',
      'env -i PATH="$PATH" PGSERVICEFILE=service PGSERVICE=app "$@"',
      '. ./db.env; env -i PATH="$PATH" "$@" "$DATABASE_URL"',
    ];
    const { stdout } = await app.run(['run', 'orders/app', '--', 'sh', '-c', script.join('\n'), 'sh', ...psql]);
    expect(stdout).toBe('/CN=keyturn\n'.repeat(3));
    expect((await app.run('get orders/app --template template')).stdout).toMatch(/^\/.*client\.pem \/.*client\.key$/);
    await expectPoolsToConnect(server, app);
  });

  it('names a missing, untrusted or expired certificate, and repairs real drift after a renewal', async () => {
    const app = await applied(server);
    await expectRefusals(server, app);
    app.present(app.pair);
    await expectRepair(server, app);
  });

  it.each([
    ['by_name', /takes the password of .* clientcert=verify-ca/],
    ['by_name_plain', /refuses either the password of .* clientcert=verify-ca/],
    ['by_cert', /The method cert of pg_hba.conf checks no password/],
  ])('keeps the old password when the rule for %s refuses the name in the certificate', async (group, cause) => {
    const app = await applied(server);
    await server.db.query(`GRANT ${group} TO ${app.username}`);
    await expectNoDrift(app, cause);
    const { stderr } = await app.run('rotate orders/app');
    expect(stderr).toMatch(cause);
    await server.db.query(`REVOKE ${group} FROM ${app.username}`);
    expect(await app.run(['run', 'orders/app', '--', ...psql])).toMatchObject(SUCCESS);
  });

  it("does not blame the admin's password for the name in the certificate", async () => {
    await server.db.query('CREATE ROLE named_admin LOGIN CREATEROLE IN ROLE by_name');
    await server.db.setPassword('named_admin', server.admin.password);
    const app = certifiedProject({ ...server, admin: { ...server.admin, username: 'named_admin' } });
    expect((await app.run('apply')).stderr).toMatch(/takes the password of "named_admin", and then refuses/);
  });

  it("keeps the user's login when the certificate's name shuts out the logins of overlap", async () => {
    const username = unique('app');
    const app = await applied(server, { username }, {}, issue(caOf(server), `/CN=${username}`));
    await server.db.query(`GRANT by_name TO ${username}`);
    app.orders.users.app.strategy = 'overlap';
    app.save();
    await app.run('apply');
    expect((await app.run('rotate orders/app')).stderr).toMatch(/takes the password of .* logins of overlap/);
    expect(await app.run(['run', 'orders/app', '--', ...psql])).toMatchObject(SUCCESS);

    await server.db.query(`REVOKE by_name FROM ${username}`);
    expect(await app.run('apply')).toMatchObject(SUCCESS);
    expect((await app.current()).username).toBe(`${username}_keyturn_a`);
  });
});

describeMySqlEngines('client certificates on', (server) => {
  const sql = (statement) => server.db.query(statement);

  it('rotates a user that requires a subject and an issuer, and lets its clients in', async () => {
    const pair = issue(caOf(server), '/O=Müller, Inc./CN=keyturn');
    const app = await applied(server, { deliver: [{ file: 'db.env', format: 'dotenv' }] }, {}, pair);
    const subject = mysql.escape(String.raw`/O=M\xC3\xBCller, Inc./CN=keyturn`);
    await sql(`ALTER USER ${app.username} REQUIRE SUBJECT ${subject} AND ISSUER '/CN=Keyturn sandbox CA'`);
    expect(await app.run('rotate orders/app')).toMatchObject(SUCCESS);

    const client = server.engine === 'mysql' ? join(toolBin('mysql-client'), 'mysql') : 'mariadb';
    writeFileSync(app.path('my.cnf'), (await app.run('get orders/app --format my-cnf --ca-file cas')).stdout);
    const script = '"$0" -Ne "SELECT 1"; env -i PATH="$PATH" "$0" --defaults-file=my.cnf -Ne "SELECT 2"';
    expect((await app.run(['run', 'orders/app', '--', 'sh', '-c', script, client])).stdout).toBe('1\n2\n');
    await expectPoolsToConnect(server, app);

    await expectRepair(server, app);
  });

  it('takes no refusal of the certificate for drift, and changes nothing', async () => {
    const app = await applied(server);
    await sql(`ALTER USER ${app.username} REQUIRE X509`);
    await expectRefusals(server, app);

    app.present(app.pair);
    await sql(`ALTER USER ${app.username} REQUIRE CIPHER 'AES128-SHA'`);
    await expectNoDrift(app, /is right, but the connection does not meet the account's REQUIRE CIPHER/);
    await sql(`ALTER USER ${app.username} REQUIRE SUBJECT '/CN=other'`);
    await expectNoDrift(app, /with the subject .*CN=other.*tls.cert has .*CN=keyturn/);
    const before = storedVersions(app);
    expect((await app.run('rotate orders/app')).stderr).toContain('with the subject');
    expect(storedVersions(app)).toEqual(before);
  });

  it('names both causes of a refusal that no admin can look into', async () => {
    const login = await addUser(server);
    const app = certifiedProject(server, {
      users: { app: { username: login.username } },
      database: { admin: undefined },
    });
    expect(await app.run('import orders/app', { input: login.password })).toMatchObject(SUCCESS);
    await sql(`ALTER USER ${login.username} REQUIRE ISSUER '/CN=other'`);
    await expectNoDrift(app, /Either the password is wrong, or the client certificate/);

    const asAdmin = certifiedProject({ ...server, admin: login });
    expect((await asAdmin.run('apply')).stderr).toContain("does not meet the account's REQUIRE clause");
  });
});

describeWith('valkey', 'Valkey with client certificates', (bin) => {
  it('rotates on the primary and its replica, and names each refusal', async () => {
    const settings = ['tls-auth-clients yes'];
    const db = await Valkey.start(bin, { settings });
    onTestFinished(() => db.remove());
    const replica = await db.startReplica({ settings });
    onTestFinished(() => replica.remove());
    const server = { engine: 'valkey', db, admin: await db.addAdmin('admin') };
    await replica.addAdmin('admin', server.admin.password);
    for (const node of [db, replica]) await node.addUser('app', 'original');

    const app = await applied(server, { username: 'app', create: false });
    expect(await replica.accepts(await app.current())).toBe(true);
    await expectRefusals(server, app);
  });
});

describeWith('mongodb', 'MongoDB with client certificates', (bin) => {
  it('rotates, and names each refusal', async () => {
    const db = await MongoDb.startRequiringCertificates(bin);
    onTestFinished(() => db.remove());
    const server = { engine: 'mongodb', db, admin: await db.addAdmin('admin') };
    const app = await applied(server);
    expect(await app.works()).toBe(true);
    await expectRefusals(server, app);
  });
});
