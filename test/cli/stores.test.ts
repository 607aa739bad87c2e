import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { describe, expect, it, vi } from 'vitest';
import { BIN, project, reasons } from '../support/cli.js';
import { addUser, usePostgres } from '../support/servers.js';

const server = usePostgres();
const saying = (words) => expect.stringContaining(words);
const PLAIN = {
  type: 'exec',
  get: '[ ! -e "$KEYTURN_KEY" ] || cat "$KEYTURN_KEY"',
  put: 'cat > draft && mv draft "$KEYTURN_KEY"',
};

async function applied(options) {
  const app = project(server, options);
  expect((await app.run('apply')).status).toBe(0);
  return app;
}

describe('the file store', () => {
  it('is for its owner alone, and ignored by git', async () => {
    const app = await applied();
    expect(['.keyturn', '.keyturn/orders.app.json'].map((name) => statSync(app.path(name)).mode & 0o777)).toEqual([
      0o700, 0o600,
    ]);
    const untracked = execFileSync('sh', ['-c', 'git init -q 2>/dev/null && git ls-files -o --exclude-standard'], {
      cwd: app.folder,
      encoding: 'utf8',
    });
    expect(untracked).toBe('ca.pem\nkeyturn.yaml\n');
  });

  it('is ignored in a folder that has other files and a .gitignore of its own', async () => {
    const app = project(server, { store: { type: 'file', path: '.' } });
    writeFileSync(app.path('.gitignore'), '*.pem');
    await app.run('apply');
    const untracked = execFileSync('sh', ['-c', 'git init -q 2>/dev/null && git ls-files -o --exclude-standard'], {
      cwd: app.folder,
      encoding: 'utf8',
    });
    expect([existsSync(app.path('orders.app.json')), untracked]).toEqual([true, '.gitignore\nkeyturn.yaml\n']);
  });

  it('refuses a damaged or newer file, and never overwrites it', async () => {
    const app = await applied();
    const [whole, login] = [app.read('.keyturn/orders.app.json'), await app.current()];
    for (const [text, words] of [
      [whole.slice(0, -40), 'damaged'],
      ['', 'damaged'],
      ['{}', 'damaged'],
      [whole.replace('"credential": "orders/app"', '"credential": "other/app"'), 'damaged'],
      [whole.replace('"format": 1', '"format": 2'), 'newer format 2'],
    ]) {
      writeFileSync(app.path('.keyturn/orders.app.json'), text);
      const { status, stderr } = await app.run('reset orders/app');
      expect([status, stderr, stderr.includes(login.password), app.read('.keyturn/orders.app.json')]).toEqual([
        1,
        saying(words),
        false,
        text,
      ]);
    }
    expect(await server.db.accepts(login)).toBe(true);
  });
});

describe('the exec store', () => {
  it.each([
    [{ get: 'echo "no key" >&2; exit 2' }, 'get command exited with status 2 for orders.app: no key'],
    [{ get: 'sleep 60', timeout: '1s' }, 'did not finish within 1s'],
    [{ get: 'echo garbage' }, 'damaged'],
    [{ put: 'cat > /dev/null' }, 'get does not return what it was given'],
    [
      { put: 'cat > draft; if grep -q password draft; then cat draft >&2; exit 1; fi; mv draft "$KEYTURN_KEY"' },
      'put command exited with status 1',
    ],
    [{ validate: 'cat >&2; exit 1' }, '"password":"[password]"'],
    [{ lock: 'exit 1', unlock: 'true' }, 'lock command exited'],
  ])('with %j is an error, and the database is not touched', async (commands, words) => {
    const login = await addUser(server);
    const app = project(server, { store: { ...PLAIN, ...commands }, users: { app: { username: login.username } } });
    const { status, stderr } = await app.run('apply');
    expect([status, stderr, await server.db.accepts(login)]).toEqual([1, saying(words), true]);
    expect(stderr).not.toMatch(/password\\?":\\?"[A-Za-z]/);
  });

  it('loses nothing to kill -9 at any write, with no admin, and the next run neither waits nor rotates twice', async () => {
    const login = await addUser(server);
    // At the chosen write, the command says so and then takes its time, before or after it stores the document.
    const pause = (when) =>
      `if [ "$(cat stop 2>/dev/null)" = "$(wc -l < writes | tr -d ' ') ${when}" ]; then touch reached; sleep 0.3; ${when === 'before' ? 'exit 1;' : ''} fi`;
    const store = {
      ...PLAIN,
      put: `echo >> writes; ${pause('before')}; ${pause('after')}; ${PLAIN.put}`,
      lock: 'mkdir held',
      unlock: 'rmdir held',
    };
    const app = project(server, {
      store,
      users: { app: { username: login.username } },
      database: { admin: undefined },
    });
    await app.run('import orders/app', { input: login.password });
    const reset = () => ['writes', 'reached', 'stop'].forEach((name) => rmSync(app.path(name), { force: true }));
    reset();
    await app.run('rotate orders/app');
    const writes = app.read('writes').length;
    expect(writes).toBeGreaterThan(3);

    let { sequence } = JSON.parse(app.read('orders.app')).state;
    for (const stop of Array.from({ length: writes }, (_, index) => [
      `${index + 1} before`,
      `${index + 1} after`,
    ]).flat()) {
      reset();
      writeFileSync(app.path('stop'), stop);
      const words = ['rotate', 'orders/app', '--request-id', stop];
      const running = app.run(words);
      await vi.waitFor(() => expect(existsSync(app.path('reached'))).toBe(true), { timeout: 60_000, interval: 5 });
      running.child.kill('SIGKILL');
      await running;
      expect(await app.works(), stop).toBe(true);
      expect((await app.run(words)).status, stop).toBe(0);
      expect([JSON.parse(app.read('orders.app')).state.sequence, await app.works()], stop).toEqual([++sequence, true]);
    }
    expect(existsSync(app.path('held'))).toBe(false);
  });

  it("keeps a password out of a command's errors however it is spelt there", async () => {
    const login = { ...(await addUser(server)), password: 'Summer"2027!(x)' };
    await server.db.setPassword(login.username, login.password);
    for (const commands of [{ validate: 'cat >&2; exit 1' }, { put: 'cat >&2; exit 1' }]) {
      const app = project(server, { store: { ...PLAIN, ...commands }, users: { app: { username: login.username } } });
      const { stderr } = await app.run('import orders/app', { input: login.password });
      expect([stderr, /Summer|2027\W/.test(stderr)]).toEqual([saying('exited with status 1'), false]);
    }
  });

  it('does not write over what another machine wrote meanwhile', async () => {
    const app = await applied({ store: PLAIN, onEvent: '[ ! -e theirs ] || cp theirs orders.app' });
    writeFileSync(app.path('theirs'), app.read('orders.app').replace('"revision": 1', '"revision": 9'));
    expect([await app.run('rotate orders/app'), app.read('orders.app')]).toMatchObject([
      { status: 1, stderr: saying('needs lock') },
      app.read('theirs'),
    ]);
  });

  it('frees the shared lock of a run that was killed while taking it, and lets Ctrl-C cancel a run that waits', async () => {
    const lock = 'mkdir held && touch reached && while [ -e slow ]; do sleep 0.05; done';
    const app = await applied({ store: { ...PLAIN, lock, unlock: 'rmdir held', timeout: '2m' } });
    const before = await app.current();
    rmSync(app.path('reached'));
    writeFileSync(app.path('slow'), '');
    const killed = app.run('rotate orders/app');
    await vi.waitFor(() => expect(existsSync(app.path('reached'))).toBe(true), { timeout: 60_000 });
    killed.child.kill('SIGKILL');

    const waiting = app.run('reset orders/app');
    // Its first word of progress shows that it is waiting.
    await once(waiting.child.stderr, 'data');
    waiting.child.kill('SIGINT');
    expect([(await waiting).status, await app.current()]).toEqual([130, before]);
    rmSync(app.path('slow'));
    const { status, stderr } = await app.run('rotate orders/app');
    expect({ status, isHeld: existsSync(app.path('held')) }, stderr).toEqual({ status: 0, isHeld: false });
  });

  it('finishes the credential at hand on Ctrl-C', async () => {
    const app = await applied({
      store: { ...PLAIN, put: `[ ! -e slow ] || { touch reached; sleep 0.2; }; ${PLAIN.put}` },
    });
    writeFileSync(app.path('slow'), '');
    const running = app.run('--json rotate orders/app');
    await vi.waitFor(() => expect(existsSync(app.path('reached'))).toBe(true), { timeout: 60_000, interval: 5 });
    running.child.kill('SIGINT');
    expect([reasons(await running), (await running).stderr, await app.works()]).toEqual([
      ['manual'],
      saying('Finishing'),
      true,
    ]);
  });
});

describe('onEvent', () => {
  it('gets each event on stdin, may read the credential, and stays in the outbox while it fails', async () => {
    const onEvent = `[ ! -e broken ] && cat >> events && "${process.execPath}" "${BIN}" get orders/app > seen && echo "noise$ADMIN_PASSWORD"`;
    const app = await applied({ onEvent });
    writeFileSync(app.path('broken'), '');
    expect(await app.run('rotate orders/app')).toMatchObject({ status: 1, stderr: saying('stays owed') });
    expect([await app.works(), (await app.run('apply --dry-run')).stdout]).toEqual([true, saying('1 owed')]);
    rmSync(app.path('broken'));
    expect(await app.run('--json apply')).toMatchObject({ status: 0, stdout: '', stderr: saying('noise\n') });
    const events = app
      .read('events')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(events).toMatchObject([
      { source: 'keyturn', detail: { reason: 'created' } },
      { detail: { reason: 'manual', sequence: 2 } },
    ]);
    expect(JSON.parse(app.read('seen'))).toEqual(await app.current());
  });
});
