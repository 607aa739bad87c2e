import { writeFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { project } from '../support/cli.js';
import { blockUnder } from '../support/pages.js';
import { unique, usePostgres } from '../support/servers.js';

const server = usePostgres();

describe('one config for two environments', () => {
  const inStage = (app, STAGE) => (words) => app.run(words, { env: { ...app.env, STAGE } });
  const loginOf = async (run) => (await run('get orders/app')).json[0];

  it('gives each its own users and store, as the manual has it', async () => {
    const { db, admin } = server;
    const app = project(server);
    const example = blockUnder('environments', 'One config for several environments', 'yaml')
      .replace('username: keyturn', `username: ${admin.username}`)
      .replace('    admin:', `    port: ${db.port}\n    tls: {ca: ca.pem}\n    admin:`);
    writeFileSync(app.path('keyturn.yaml'), example);
    Object.assign(app.env, { DB_HOST: db.host, ORDERS_ADMIN_PASSWORD: admin.password });
    for (const stage of ['staging', 'prod']) {
      expect(await inStage(app, stage)('apply')).toMatchObject({ status: 0, stderr: '' });
      const login = await loginOf(inStage(app, stage));
      expect({ user: login.username, works: await db.accepts(login) }).toEqual({ user: `app_${stage}`, works: true });
    }
  });

  it.each([undefined, 'shop'])(
    "keeps one's password and roles when the other is run against the same store (owner: %s)",
    async (owner) => {
      const [name, role] = [unique('app'), unique('readers')];
      await server.db.query(`CREATE ROLE ${role}`, server.admin);
      const app = project(server, {
        store: { type: 'file', owner },
        users: { app: { username: `${name}_\${env:STAGE}`, create: true } },
        memberships: [{ credential: 'orders/app', role }],
      });
      const [prod, staging] = [inStage(app, 'prod'), inStage(app, 'staging')];
      expect(await prod('apply')).toMatchObject({ status: 0 });
      const login = await loginOf(prod);

      expect((await staging('apply')).stderr).toContain(' with {"STAGE":"prod"}, and this config');
      expect(await loginOf(prod)).toEqual(login);
      const [{ has }] = await server.db.query(`SELECT pg_has_role('${role}', 'member') AS has`, login);
      expect(has).toBe(true);
    },
  );

  it('revokes a membership whose line had the only variable', async () => {
    const role = unique('readers');
    await server.db.query(`CREATE ROLE ${role}`, server.admin);
    const app = project(server, { memberships: [{ credential: 'orders/app', role: '${env:STAGE}' }] });
    const hasRole = async () =>
      (await server.db.query(`SELECT pg_has_role('${role}', 'member') AS has`, await app.current()))[0].has;
    app.env.STAGE = role;
    await app.run('apply');
    expect(await hasRole()).toBe(true);
    delete app.config.memberships;
    app.save();
    await app.run('apply');
    expect(await hasRole()).toBe(false);
  });

  it('lets a database move once its new address is written out', async () => {
    const app = project(server, { database: { host: '${env:STAGE}', tls: 'disable' } });
    await inStage(app, '127.0.0.1')('apply');
    expect(await inStage(app, 'localhost')('status')).toMatchObject({
      stderr: expect.stringContaining('written in place'),
    });
    for (const host of ['localhost', '${env:STAGE}']) {
      app.orders.host = host;
      app.save();
      expect(await inStage(app, 'localhost')('apply'), host).toMatchObject({ status: 0 });
    }
  });
});

describe('with --json, an error', () => {
  async function errorsOf(app, words, options) {
    const { status, stdout, stderr } = await app.run(`--json ${words}`, options);
    const lines = stderr.trimEnd().split('\n');
    return { status, stdout, errors: lines.map((line) => JSON.parse(line)).flatMap(({ error }) => error ?? []) };
  }

  it.each([
    ['rotate --al', 'usage', "unknown option '--al'"],
    ['rotat', 'usage', 'unknown command'],
    ['rotate orders/ap', 'usage', 'Did you mean orders/app?'],
    ['--config none.yaml status', 'config-invalid', 'Cannot read'],
    ['state -- true', 'config-invalid', 'state: is required'],
  ])('of "%s" is a line of JSON on stderr', async (words, code, message) => {
    expect(await errorsOf(project(server), words)).toEqual({
      status: 2,
      stdout: '',
      errors: [{ code, message: expect.stringContaining(message) }],
    });
  });

  it('of a credential has its id and its failure code', async () => {
    const app = project(server);
    const failed = await errorsOf(app, 'apply', { env: { ADMIN_PASSWORD: '' } });
    expect(failed).toMatchObject({ status: 1, errors: [{ code: 'admin-secret-invalid', credential: 'orders/app' }] });
    await app.run('apply');
    await app.run('pause orders --for 1h');
    expect(await errorsOf(app, 'rotate orders/app')).toMatchObject({ status: 1, errors: [{ code: 'paused' }] });
  });
});
