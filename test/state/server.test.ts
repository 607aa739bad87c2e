/** `keyturn state`, with the test in Terraform's place, for what Terraform cannot be made to do. */
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { request } from 'node:http';
import { describe, expect, it, onTestFinished } from 'vitest';
import { PLAIN, workspace } from './workspace.js';

const saying = (words) => expect.stringContaining(words);
const stateOf = (serial) => `${JSON.stringify({ version: 4, serial })}\n`;
const LOCKING = { ...PLAIN, lock: 'mkdir held', unlock: 'rmdir held' };

/** Starts a run whose command only waits. `name` tells it from another run in the same folder. */
async function serve(home, name = 'run') {
  const note = `echo "$TF_HTTP_ADDRESS $TF_HTTP_USERNAME:$TF_HTTP_PASSWORD $$" > ${name}.new; mv ${name}.new ${name}`;
  const running = home.sh(`exec keyturn state -- sh -c '${note}; while [ -e ${name} ]; do sleep 0.05; done'`);
  await home.until(name);
  const [address, login, commandPid] = home.read(name).trim().split(' ');
  const headers = { authorization: `Basic ${btoa(login)}` };
  const stop = () => (rmSync(home.path(name), { force: true }), running);
  onTestFinished(stop);
  const send = async (method, body, more) =>
    (await fetch(address, { method, body, headers: { ...headers, ...more } })).status;
  const [lock, unlock] = ['LOCK', 'UNLOCK'].map((method) => (ID) => send(method, ID && JSON.stringify({ ID })));
  return { address, login, headers, send, lock, unlock, stop, pids: [running.pid, Number(commandPid)] };
}

describe('the server of keyturn state', () => {
  it("answers only on loopback, with this run's password, and while the command runs", async () => {
    const home = workspace();
    home.write('stored', stateOf(1));
    const [run, other] = [await serve(home), await serve(home, 'other')];
    expect(run.address).toMatch(/^http:\/\/127\.0\.0\.1:/);
    for (const method of ['GET', 'POST', 'LOCK', 'UNLOCK'])
      for (const authorization of ['', other.headers.authorization])
        expect(await run.send(method, undefined, { authorization }), method).toBe(401);
    expect({ get: await run.send('GET'), delete: await run.send('DELETE') }).toEqual({ get: 200, delete: 405 });
    await run.stop();
    await expect(run.send('GET')).rejects.toThrow();
  });

  it.each([
    [{ get: 'exit 1' }, 'exited with status 1'],
    [{ get: 'echo Enter your PIN' }, 'not a state'],
    [{ get: 'printf "{\\"version\\": 4"' }, 'not a state'],
    [{ get: 'sleep 60', timeout: '1s' }, 'did not finish'],
  ])('never takes %j for an empty state, nor writes over it', async (commands, words) => {
    const home = workspace({ ...PLAIN, ...commands });
    const run = await serve(home);
    expect({ get: await run.send('GET'), post: await run.send('POST', stateOf(1)) }).toEqual({ get: 500, post: 500 });
    expect({ stderr: (await run.stop()).stderr, isWritten: home.has('stored') }).toEqual({
      stderr: saying(words),
      isWritten: false,
    });
  });

  it('reads a write back', async () => {
    const run = await serve(workspace({ ...PLAIN, put: 'cat > elsewhere' }));
    expect(await run.send('POST', stateOf(1))).toBe(500);
    expect((await run.stop()).stderr).toContain('get does not return what it was given');
  });

  it("stores nothing over another's write, and nothing that is damaged, cut short or too large", async () => {
    const home = workspace();
    const run = await serve(home);
    expect({ get: await run.send('GET'), post: await run.send('POST', stateOf(1)) }).toEqual({ get: 404, post: 200 });
    expect(await run.send('POST', '{"version"')).toBe(400);
    expect(await run.send('POST', stateOf(2), { 'content-md5': btoa('0123456789abcdef') })).toBe(400);
    const announce = (length) =>
      request(run.address, { method: 'POST', headers: { ...run.headers, 'content-length': length } });
    const [cut, huge] = [announce(1000), announce(300 * 2 ** 20)].map((each) => each.on('error', () => undefined));
    cut.write(stateOf(2), () => cut.destroy());
    huge.flushHeaders();
    expect((await once(huge, 'response'))[0].statusCode).toBe(400);
    huge.destroy();
    expect(home.read('stored')).toBe(stateOf(1));

    home.write('stored', stateOf(7));
    expect({ status: await run.send('POST', stateOf(2)), stored: home.read('stored') }).toEqual({
      status: 409,
      stored: stateOf(7),
    });
  });
});

describe('the lock of keyturn state', () => {
  it("can be forced, and its old holder then leaves the new holder's lock alone", async () => {
    const home = workspace(LOCKING);
    const [old, next] = [await serve(home, 'old'), await serve(home, 'next')];
    expect({ first: await old.lock('a'), second: await next.lock('b') }).toEqual({ first: 200, second: 423 });
    expect(await next.unlock('wrong')).toBe(409);
    // Terraform, unlike OpenTofu, sends no id with force-unlock.
    expect({ force: await next.unlock(), lock: await next.lock('b') }).toEqual({ force: 200, lock: 200 });
    await old.unlock('a');
    expect(home.has('held')).toBe(true);
  });

  it('does not hold up another project that has the same commands', async () => {
    const [one, other] = [await serve(workspace()), await serve(workspace())];
    expect({ one: await one.lock('a'), other: await other.lock('b') }).toEqual({ one: 200, other: 200 });
  });

  it('is freed when the command ends with it, or by the next run if Keyturn is killed too', async () => {
    const home = workspace(LOCKING);
    const forgetful = await serve(home, 'forgetful');
    await forgetful.lock('a');
    expect((await forgetful.stop()).stderr).toContain('without freeing its lock');
    expect(home.has('held')).toBe(false);

    const [killed, next] = [await serve(home, 'killed'), await serve(home, 'next')];
    await killed.lock('b');
    for (const pid of killed.pids) process.kill(pid, 'SIGKILL');
    await expect.poll(() => next.lock('c')).toBe(200);
  });
});

describe('keyturn state', () => {
  it("exits with the command's status, or says that it cannot be run", async () => {
    const { sh } = workspace();
    expect(await sh('keyturn state -- sh -c "exit 7"')).toEqual({ status: 7, stdout: '', stderr: '' });
    expect(await sh('keyturn state -- no-such-tofu')).toMatchObject({
      status: 1,
      stderr: saying('Cannot run no-such-tofu'),
    });
  });

  it('refuses a name that the commands would ignore, or that is a path', async () => {
    const home = workspace();
    const withName = (name, commands) => (
      home.configure(commands),
      home.sh(`keyturn state --name ${name} -- touch ran`)
    );
    home.write('script', 'echo "$KEYTURN_KEY"');
    const named = { get: './script get', put: 'cat > "$KEYTURN_KEY"' };
    for (const commands of [PLAIN, { ...named, put: PLAIN.put }, { ...named, get: PLAIN.get }])
      expect(await withName('staging', commands)).toMatchObject({ status: 2 });
    expect(await withName('../prod', named)).toMatchObject({ status: 2 });
    expect(home.has('ran')).toBe(false);
    expect(await withName('staging', named)).toMatchObject({ status: 0 });
  });

  it('lets a terminal send Ctrl-C once, and serves on until the command has ended', async () => {
    const home = workspace();
    const post = `fetch(process.env.TF_HTTP_ADDRESS, { method: 'POST', body: JSON.stringify({ heard }),
      headers: { authorization: 'Basic ' + btoa('keyturn:' + process.env.TF_HTTP_PASSWORD) } })`;
    home.write(
      'fake.cjs',
      `let heard = 0; const save = () => ${post}; const alive = setInterval(() => {}, 1000);
      process.on('SIGINT', () => { heard++; save().then(save).then(() => clearInterval(alive)); }); console.log('ready');`,
    );
    home.write(
      'terminal.py',
      `import os, pty, sys
pid, fd = pty.fork()
if pid == 0: os.execvp('keyturn', ['keyturn', 'state', '--', '${process.execPath}', 'fake.cjs'])
os.read(fd, 100); os.write(fd, b'\\x03'); sys.exit(os.waitpid(pid, 0)[1])`,
    );
    expect(await home.sh('python3 terminal.py')).toMatchObject({ status: 0 });
    expect(JSON.parse(home.read('stored'))).toEqual({ heard: 1 });
  });
});
