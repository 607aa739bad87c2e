/** Logins that lock no account, and what their failures are called. */
import { expect, it } from 'vitest';
import { unique } from '../support/servers.js';
import { describeMySqlEngines } from '../support/engines.js';
import { proxyTo } from '../support/mysql-proxy.js';
import { usersOn } from '../support/mysql-users.js';
import { apply, change, failure, logIn, overlapOnce, targetOn } from '../support/targets.js';

function suite(server) {
  const { sql, existing, adminWith, setGlobal, sessionOf } = usersOn(server);
  const isMySql = server.engine === 'mysql';
  const limit = (account, attempts) =>
    isMySql
      ? sql(`ALTER USER ${account} FAILED_LOGIN_ATTEMPTS ${attempts} PASSWORD_LOCK_TIME 1`)
      : setGlobal('max_password_errors', attempts);
  const failLogin = ({ username }) => server.db.accepts({ username, password: 'wrong' }).catch(() => false);
  const reset = (target, password) =>
    change(target, (opened) =>
      opened.setPassword({ username: target.username, password }, undefined, { isReset: true }),
    );
  const connectionsOf = ({ username }) => server.db.log.split(new RegExp(`Connect\\s+${username}@`)).length - 1;

  it.for(isMySql ? ['caching_sha2_password', 'sha256_password', 'mysql_native_password'] : ['mysql_native_password'])(
    'never locks an account that allows one failed login, and accepts both its passwords (%s)',
    async (plugin, { skip }) => {
      const loaded = `SELECT 1 FROM information_schema.plugins WHERE PLUGIN_NAME = '${plugin}' AND PLUGIN_STATUS = 'ACTIVE'`;
      if ((await sql(loaded)).length === 0) skip();
      const { target, name } = await existing({ strategy: 'overlap' });
      const first = { username: name, password: `it's süß \\ ${'long'.repeat(20)}` };
      if (isMySql) await sql(`ALTER USER ${name} IDENTIFIED WITH ${plugin} BY 'Anything-1'`);
      await server.db.setPassword(name, first.password);
      const second = await overlapOnce(target, first);
      await limit(name, 1);

      for (const wrong of ['wrong', '', `${second.password}x`]) expect(await logIn(target, wrong)).toBe('refused');
      expect(await target.login(first)).toBe('accepted');
      expect(await target.login(second, { wasRefused: true })).toBe('accepted');
      expect(target.lockoutLimit()).toBe(1);
    },
  );

  it.each(['127.0.0.1', '127.0.0.0/255.255.255.0', '127.0.%'])(
    'compares with the account at %s, which the worker gets before the one for every host',
    async (host) => {
      const { target, login, name } = await existing();
      await sql(`CREATE USER ${name}@'${host}' IDENTIFIED BY 'Nearer-1', ${name}@'10.0.0.0/255.0.0.0'`);
      await limit(`${name}@'${host}'`, 1);
      expect(await target.login(login)).toBe('refused');
      expect(await logIn(target, 'Nearer-1')).toBe('accepted');
    },
  );

  it('still logs in with a password that matches the hash, and so sees a lock', async () => {
    const { target, login, name } = await existing();
    await limit(name, 1);
    await failLogin(login);
    await expect(target.login(login)).rejects.toMatchObject(failure('user-disabled', 'keyturn reset'));
  });

  it.each([
    ['none', async () => ({ admin: false })],
    ['one with a wrong password', async () => ({ stored: { current: { ...(await adminWith()), password: 'wrong' } } })],
    ['one without rights', async () => ({ stored: { current: await adminWith() } })],
    ['one whose secret is empty', async () => ({ stored: {} })],
  ])('learns the limit as the user, and sends no refused password again (admin: %s)', async (_, admin) => {
    const { target, login, name } = await existing(await admin());
    expect(target.lockoutLimit()).toBeUndefined();
    expect(await target.login(login)).toBe('accepted');
    expect(target.lockoutLimit()).toBe(Infinity);
    await limit(name, 2);
    expect(await target.login(login)).toBe('accepted');
    expect(target.lockoutLimit()).toBe(2);

    for (const wasRefused of [false, true, true])
      expect(await target.login({ ...login, password: 'wrong' }, { wasRefused })).toBe('refused');
    expect(await target.login(login)).toBe('accepted');
  });

  it("does not lock the admin's account by checks, when the admin's stored password is wrong", async () => {
    const admin = await adminWith('SELECT ON mysql.*');
    await limit(admin.username, 2);
    const { login, name } = await existing();
    for (let check = 0; check < 3; check++) {
      const target = await targetOn(server, { username: name, stored: { current: { ...admin, password: 'stale' } } });
      expect(await target.login(login)).toBe('accepted');
    }
    expect(await server.db.accepts(admin)).toBe(true);
  });

  it('looks for a user before its first password as soon as a refused admin has been put right', async () => {
    const admin = await server.db.addAdmin(unique('admin'));
    await server.db.setPassword(admin.username, 'Not-yet-the-stored-one-1');
    const look = () =>
      targetOn(server, { username: unique('app'), create: true, stored: { current: admin } }).then((target) =>
        target.explainRefusal({ mustLook: true }),
      );
    await expect(look()).rejects.toMatchObject({ code: 'admin-refused' });
    await server.db.setPassword(admin.username, admin.password);
    expect(await look()).toBe('user-missing');
  });

  it('verifies a change without another connection of the admin', async () => {
    const admin = await server.db.addAdmin(unique('admin'));
    const { target, login } = await existing({ stored: { current: admin } });
    const next = { ...login, password: 'Next-password' };
    const outcome = await change(target, async (opened) => {
      const verify = await opened.preconnect(next);
      await opened.setPassword(next);
      return verify(next);
    });
    expect({ outcome, connections: connectionsOf(admin) }).toEqual({ outcome: 'accepted', connections: 1 });
  });

  it('lifts a lock that failed logins caused at a reset, and keeps the limit', async () => {
    const { target, login, name } = await existing();
    await limit(name, 1);
    await failLogin(login);
    expect(await reset(target, 'After-the-reset')).toBe('applied');
    expect(await logIn(target, 'After-the-reset')).toBe('accepted');
    expect(target.lockoutLimit()).toBe(1);
  });

  it('verifies a reset though a client with the old password has locked the account again', async () => {
    const { target, login, name } = await existing();
    await limit(name, 1);
    const next = { ...login, password: 'After-the-reset' };
    const outcome = await change(target, async (opened) => {
      const verify = await opened.preconnect(next);
      await opened.setPassword(next, undefined, { isReset: true });
      await failLogin(login);
      return verify(next);
    });
    expect(outcome).toBe('accepted');
  });

  it('leaves another account of the name locked, through a reset and a rotation', async () => {
    const { target, login, name } = await existing();
    await sql(`CREATE USER ${name}@'10.%' ACCOUNT LOCK`);
    for (const account of [name, `${name}@'10.%'`]) await limit(account, 1);
    await failLogin(login);
    await reset(target, 'After-the-reset');
    await apply(target, 'After-the-rotation');
    expect(await logIn(target, 'After-the-rotation')).toBe('accepted');
    expect(JSON.stringify(await sql(`SHOW CREATE USER ${name}@'10.%'`))).toContain('ACCOUNT LOCK');
  });

  it.each([
    ['MAX_CONNECTIONS_PER_HOUR 1', 'database-busy'],
    ['MAX_QUERIES_PER_HOUR 1', 'database-busy'],
    ...(isMySql ? [] : [['MAX_USER_CONNECTIONS -1', 'login-denied']]),
  ])('fails a check, and only a check, of a user that %s keeps out', async (setting, code) => {
    const { target, login, name } = await existing();
    await sql(`ALTER USER ${name} WITH ${setting}`);
    await sql('SELECT 1', login).catch(() => undefined);
    const named = failure(code, setting.split(' ')[0]);
    await expect(target.login(login, { mustGetIn: true })).rejects.toMatchObject(named);
    expect(await target.login(login)).toBe('accepted');
  });

  it('passes a check of a user whose connection limit is merely full', async () => {
    const { target, login, name } = await existing();
    await sql(`ALTER USER ${name} WITH MAX_USER_CONNECTIONS 1`);
    await sessionOf(login);
    expect(await target.login(login, { mustGetIn: true })).toBe('accepted');
  });

  it.each(['verify-full', 'disable'])('refuses every user that does not exist (tls: %s)', async (mode) => {
    for (let index = 0; index < 24; index++) {
      const database = { tls: { mode, ca: server.db.ca } };
      const target = await targetOn(server, { username: `dropped${index}`, create: true, database });
      expect(await logIn(target, 'Old-password')).toBe('refused');
    }
  });

  it.each([true, false])('refuses a server that reports too old a version (admin: %s)', async (admin) => {
    const [{ version }] = await sql('SELECT VERSION() AS version');
    const [number, old] = [/^[\d.]+/.exec(version)[0], isMySql ? '5.7.9' : '10.3.9'];
    const { database } = await proxyTo(server.db, {
      rewrite: (text) => text.replaceAll(version, version.replace(number, old.padEnd(number.length, '-'))),
    });
    const { target, login } = await existing({ admin, database });
    await expect(target.login(login)).rejects.toMatchObject(failure('database-unsupported', old));
    await expect(target.changer.open(login.password)).rejects.toMatchObject(failure('database-unsupported', old));
  });

  it("does not call an unknown error busy, and takes the password and escapes out of the server's words", async () => {
    const login = { username: (await existing()).name, password: unique('Spoken-aloud') };
    await server.db.setPassword(login.username, login.password);
    const words = `\x1b[2J${'x'.repeat(280)} ${login.password}`;
    const { database } = await proxyTo(server.db, {
      rewrite(text) {
        if (!text.includes('version')) return text;
        const packet = `\xff\x0f\x27#HY000${words}`;
        return String.fromCharCode(packet.length % 256, packet.length >> 8, 0, 1) + packet;
      },
    });
    const target = await targetOn(server, { username: login.username, admin: false, database });
    const error = await target.login(login).catch((thrown) => thrown);
    expect(error).toMatchObject(failure('database-error', '[password] (error 9999)'));
    expect(error.message).not.toContain('\x1b');
  });

  if (!isMySql) return;

  // MariaDB itself forgets failed logins at any change of the password.
  it('leaves a lock that failed logins caused at a rotation', async () => {
    const { target, login, name } = await existing();
    await limit(name, 1);
    await failLogin(login);
    await apply(target, 'Next-password');
    await expect(logIn(target, 'Next-password')).rejects.toMatchObject(failure('user-disabled', 'keyturn reset'));
  });

  it("takes no limit from a user's name or comment, or from attempts without a lock time", async () => {
    const words = 'PASSWORD_LOCK_TIME 1';
    const { target, login } = await existing({ username: words, admin: false });
    await sql(`ALTER USER '${words}' FAILED_LOGIN_ATTEMPTS 3 COMMENT 'it''s ${words}'`);
    expect(await target.login(login)).toBe('accepted');
    expect(target.lockoutLimit()).toBe(Infinity);
  });
}

describeMySqlEngines('the logins of', suite, { all: true });
