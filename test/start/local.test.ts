/** From `keyturn init --local` to a rotation, through an admin that the printed statements created. */
import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { runInNewContext } from 'node:vm';
import { describe, expect, it, onTestFinished } from 'vitest';
import { MongoDb } from '../../sandbox/programs/mongodb.js';
import { MySql } from '../../sandbox/programs/mysql.js';
import { ensurePostgres } from '../../sandbox/programs/programs.js';
import { Valkey } from '../../sandbox/programs/valkey.js';
import { runCli } from '../support/cli.js';
import { codeOf, readerFolder } from '../support/pages.js';
import { unique, usePostgres } from '../support/servers.js';
import { temporaryFolder } from '../support/temporary-folder.js';
import { describeWith } from '../support/tools.js';

const PASSWORD = unique('Admin-password');
const env = { KEYTURN_ADMIN_PASSWORD: PASSWORD };
const filled = (sql) => sql.replace('<password>', `'${PASSWORD}'`);
const currentIn = async (cwd, id) => (await runCli(['get', id], { cwd })).json[0];

/** Runs init, has `createAdmin` run what it printed, mistypes the admin's password once, applies, and rotates. */
async function expectRotation(db, scheme, { dbname = 'orders', user = 'app', flags = [], createAdmin, accepts }) {
  const cwd = temporaryFolder();
  writeFileSync(join(cwd, 'ca.pem'), db.ca);
  const uri = `${scheme}://${encodeURIComponent(user)}@${db.host}:${db.port}/${dbname}`;
  const init = await runCli(['init', '--local', '--json', '--uri', uri, '--ca-file', 'ca.pem', ...flags], { cwd });
  expect(init.status, init.stderr).toBe(0);
  const { sql, credential } = init.json[0];
  await createAdmin(sql);
  for (const command of ['apply', 'doctor']) {
    const { stdout, stderr } = await runCli([command], { cwd, env: { KEYTURN_ADMIN_PASSWORD: 'Mistyped' } });
    expect(stdout + stderr).toMatch(/refuses the admin password/);
    expect(stdout + stderr).not.toContain('exists');
  }
  const logins = [];
  for (const words of [['apply'], ['rotate', credential]]) {
    const { status, stderr } = await runCli(words, { cwd, env });
    expect(status, stderr).toBe(0);
    logins.push(await currentIn(cwd, credential));
  }
  const [first, second] = await Promise.all(logins.map((login) => (accepts ? accepts(login) : db.accepts(login))));
  expect({ username: logins[1].username, first, second }).toEqual({ username: user, first: false, second: true });
}

async function started(starting) {
  const db = await starting;
  onTestFinished(() => db.remove());
  return db;
}

describe('on PostgreSQL', () => {
  const server = usePostgres();
  const code = codeOf('docs/start-local.md');
  const bins = [ensurePostgres()];

  /** Steps 2 and 3 of the page. */
  async function begin(edit = (command) => command) {
    const { db } = server;
    const reader = readerFolder();
    writeFileSync(reader.path('ca.pem'), db.ca);
    await db.query('DROP DATABASE IF EXISTS orders');
    await db.query('DROP ROLE IF EXISTS app, keyturn');
    await db.query('CREATE DATABASE orders');
    const printed = await reader.sh(edit(code('keyturn init')).replace('db.example.com:5432', `${db.host}:${db.port}`));
    expect(printed).toContain(code('CREATE ROLE'));
    await db.query(filled(code('CREATE ROLE')));
    return { ...reader, printed };
  }

  it('the page creates a user, gives its password to psql, and rotates it', async () => {
    const { folder, sh, printed } = await begin();
    for (const line of code('keyturn apply').trim().split('\n')) expect(printed).toContain(line);
    await sh(code('keyturn apply'), { input: `${PASSWORD}\n` });
    expect(await sh(code('keyturn run'), { bins })).toBe('app\n');
    const before = await currentIn(folder, 'orders/app');
    expect(await sh(code('keyturn rotate'), { env })).toMatch(/orders\/app +ok/);
    const after = await currentIn(folder, 'orders/app');
    const works = { before: await server.db.accepts(before), after: await server.db.accepts(after) };
    expect(works).toEqual({ before: false, after: true });
  });

  it("the page keeps an existing user's password until it is imported and rotated", async () => {
    const { db } = server;
    const { folder, path, sh, printed } = await begin((command) => `${command.trim()} --existing`);
    const original = { username: 'app', password: unique('original') };
    await db.query(`CREATE ROLE app LOGIN PASSWORD '${original.password}'; ${/^ +(GRANT .*)/m.exec(printed)[1]}`);
    expect((await runCli(['apply'], { cwd: folder, env })).status).toBe(1);
    writeFileSync(path('password.txt'), `${original.password}\n`);
    await sh(code('keyturn import'), { env });
    expect(await db.accepts(original)).toBe(true);
    await runCli(['rotate', 'orders/app'], { cwd: folder, env });
    const works = {
      original: await db.accepts(original),
      now: await db.accepts(await currentIn(folder, 'orders/app')),
    };
    expect(works).toEqual({ original: false, now: true });
  });

  it('names with quotes stay names, and the SQL fails until it has a password', async () => {
    const { db } = server;
    await expectRotation(db, 'postgres', {
      dbname: 'postgres',
      user: `o'app"; --`,
      flags: ['--admin', `ad"min'; \\`],
      async createAdmin(sql) {
        await expect(db.query(sql)).rejects.toThrow('syntax error');
        await db.query(filled(sql));
      },
    });
  });

  it('the printed command works in a shell, whatever the config is called', async () => {
    const { db } = server;
    const { folder, path, sh } = readerFolder();
    const [file, user] = ["it's $(touch x).yaml", unique('app')];
    const flags = ['--uri', `postgres://${user}@${db.host}:${db.port}?sslmode=disable`, '--admin', 'admin'];
    const { json } = await runCli(['--config', file, '--json', 'init', '--local', ...flags], { cwd: folder });
    await sh(json[0].next, {
      env: { KEYTURN_ADMIN_PASSWORD: server.admin.password },
      bins: [path('node_modules/.bin')],
    });
    const [login] = (await runCli(['--config', file, 'get', `db/${user}`], { cwd: folder })).json;
    expect(await db.accepts(login)).toBe(true);
  });
});

for (const [tool, engine, prefixOf] of [
  ['mysql-8', 'mysql', dirname],
  ['mariadb', 'mariadb', String],
]) {
  describeWith(tool, `on ${engine}`, (bin) => {
    it('the printed SQL makes an admin that creates and rotates the user', async () => {
      const db = await started(MySql.start(engine, prefixOf(bin)));
      await db.query('CREATE DATABASE orders');
      await expectRotation(db, engine, {
        flags: ['--admin', "ad`min'; \\"],
        async createAdmin(sql) {
          await expect(db.query(sql)).rejects.toThrow('SQL syntax');
          await db.query(filled(sql));
        },
      });
    });
  });
}

describeWith('valkey', 'on Valkey', (bin) => {
  it('the printed commands make an admin that creates and rotates the user', async () => {
    const db = await started(Valkey.start(bin));
    const cli = (input) =>
      spawnSync(join(bin, 'valkey-cli'), ['-h', db.host, '-p', String(db.plainPort)], { input, encoding: 'utf8' })
        .stdout;
    await expectRotation(db, 'rediss', {
      dbname: '0',
      createAdmin(commands) {
        expect(cli(commands)).toContain('ERR');
        expect(cli(commands.replace('<password>', `>${PASSWORD}`))).toBe('OK\nOK\n');
      },
    });
  });
});

describeWith('mongodb', 'on MongoDB', (bin) => {
  it('the printed script makes an admin that creates and rotates the user', async () => {
    const db = await started(MongoDb.start(bin));
    await expectRotation(db, 'mongodb', {
      accepts: (login) => db.accepts(login, 'orders'),
      async createAdmin(script) {
        // The tools have no mongosh, so its two methods are turned into the commands that they send.
        const commands = [];
        const getSiblingDB = (name) => ({
          createRole: ({ role, ...rest }) => commands.push([{ createRole: role, ...rest }, name]),
          createUser: ({ user, ...rest }) => commands.push([{ createUser: user, ...rest }, name]),
        });
        runInNewContext(script, { db: { getSiblingDB }, passwordPrompt: () => PASSWORD });
        for (const [command, name] of commands) await db.run(command, name);
      },
    });
  });
});
