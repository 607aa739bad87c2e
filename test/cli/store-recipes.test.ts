/** The recipes of docs/stores.md. The one for kubectl is in test/kubernetes/store.ts. */
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { project } from '../support/cli.js';
import { expectRecipeWorks, gpgKeyring, projectWith, recipe } from '../support/store-recipes.js';
import { usePostgres } from '../support/servers.js';
import { describeWith } from '../support/tools.js';
import { startDevVault } from '../support/vault.js';

const server = usePostgres();
const saying = (words) => expect.stringContaining(words);
const PLAIN = {
  type: 'exec',
  get: '[ ! -e "$KEYTURN_KEY" ] || cat "$KEYTURN_KEY"',
  put: 'cat > draft && mv draft "$KEYTURN_KEY"',
};

describeWith('gpg', 'the recipe for gpg', () => {
  it('rotates in a new folder, and leaves no plain text on the disk', async () => {
    const app = projectWith(server, 'gpg', '/usr/bin');
    Object.assign(app.env, gpgKeyring(app.folder));
    await expectRecipeWorks(app, server, { GNUPGHOME: app.path('no-keyring') });
    expect(readdirSync(app.path('vault'))).toContain('orders.app.gpg');
  });
});

describeWith('store-recipes', 'the recipe', (bin) => {
  function ageKey(app) {
    execFileSync(join(bin, 'age-keygen'), ['-o', app.path('key.txt')], { stdio: 'ignore' });
    return /public key: (\w+)/.exec(app.read('key.txt'))[1];
  }

  it('for age rotates', async () => {
    const app = projectWith(server, 'age', bin);
    writeFileSync(app.path('recipients.txt'), ageKey(app));
    app.env.AGE_IDENTITY = app.path('key.txt');
    await expectRecipeWorks(app, server, { AGE_IDENTITY: app.path('none.txt') });
  });

  it('for sops rotates', async () => {
    const app = projectWith(server, 'sops', bin);
    writeFileSync(app.path('.sops.yaml'), `creation_rules: [{path_regex: 'vault/.*\\.json$', age: ${ageKey(app)}}]`);
    app.env.SOPS_AGE_KEY_FILE = app.path('key.txt');
    await expectRecipeWorks(app, server, { SOPS_AGE_KEY_FILE: app.path('none.txt') });
  });
});

describeWith('vault', 'the recipe for Vault KV', (bin) => {
  it('rotates', async () => {
    const app = projectWith(server, 'Vault KV', bin);
    const vault = await startDevVault(join(bin, 'vault'), app.folder);
    onTestFinished(vault.stop);
    Object.assign(app.env, vault.variables);
    await expectRecipeWorks(app, server, { VAULT_TOKEN: 'wrong' });
    expect((await vault.call('GET', 'secret/data/keyturn/orders.app')).data.document).toContain('orders/app');
  });
});

describe('unlock', () => {
  /** The lock recipe waits five times for a second. Its `sleep` returns at once here. */
  async function sharedProject(commands = recipe('A lock')) {
    const app = project(server, { store: { ...PLAIN, ...commands } });
    for (const name of ['locks', 'bin']) mkdirSync(app.path(name));
    symlinkSync('/bin/true', app.path('bin/sleep'));
    Object.assign(app.env, { LOCKS: app.path('locks'), PATH: `${app.path('bin')}:${process.env.PATH}` });
    expect(await app.run('apply')).toMatchObject({ status: 0 });
    return app;
  }

  it("frees a dead runner's lock of the recipe, which names the runner until then", async () => {
    const app = await sharedProject();
    for (const key of ['orders.app', 'memberships'])
      writeFileSync(app.path(`locks/${key}`), '{"ID":"1234","Who":"runner@gone"}');
    const refused = await app.run('rotate orders/app');
    expect(refused).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/runner@gone.*keyturn unlock orders.app/),
    });

    expect(await app.run('unlock orders.app --lock-id 99')).toMatchObject({ status: 1, stderr: saying('still held') });
    const document = app.read('orders.app');
    expect(await app.run('unlock orders/app')).toMatchObject({ status: 0, stdout: 'orders/app: not locked now\n' });
    expect(readdirSync(app.path('locks'))).toEqual(['memberships']);
    expect(await app.run('unlock')).toMatchObject({ status: 0 });
    expect({ locks: readdirSync(app.path('locks')), document: app.read('orders.app') }).toEqual({
      locks: [],
      document,
    });
    expect(await app.run('rotate orders/app')).toMatchObject({ status: 0 });
  });

  it('leaves the lock of a live run on this machine alone', async () => {
    const validate = '[ ! -e slow ] || { touch reached; while [ -e slow ]; do /bin/sleep 0.05; done; }';
    const app = await sharedProject({ ...recipe('A lock'), validate });
    writeFileSync(app.path('slow'), '');
    const running = app.run('rotate orders/app');
    await expect.poll(() => existsSync(app.path('reached'))).toBe(true);
    expect(await app.run('unlock orders')).toMatchObject({ status: 1, stderr: saying('still running') });
    execFileSync('rm', [app.path('slow')]);
    expect(await running).toMatchObject({ status: 0 });
  });

  it('refuses a name that the config does not know', async () => {
    const { run } = project(server);
    expect(await run('unlock order/app')).toMatchObject({ status: 2, stderr: saying('Did you mean orders/app?') });
    expect(await run('unlock orders/../x')).toMatchObject({ status: 2 });
  });
});

describe('doctor', () => {
  const storeRow = async (app) => (await app.run('--json doctor')).json[0].find(({ check }) => check === 'store');

  it.each([
    [{ put: 'cat > "missing/$KEYTURN_KEY"' }, 'put command exited'],
    [{ put: 'cat > /dev/null' }, 'get does not return what it was given'],
    [{ lock: 'exit 1', unlock: 'true' }, 'lock command exited'],
  ])('finds that a store with %j cannot be written', async (commands, words) => {
    const app = project(server, { store: { ...PLAIN, ...commands } });
    expect(await storeRow(app)).toMatchObject({ result: 'failed', detail: saying(words) });
  });

  it("never writes over a credential's document, even where the commands ignore the key", async () => {
    const app = project(server, { store: PLAIN });
    await app.run('apply');
    const document = app.read('orders.app');
    expect(await storeRow(app)).toMatchObject({ result: 'ok' });
    app.config.store = { type: 'exec', get: 'cat orders.app', put: 'cat > orders.app' };
    app.save();
    const { status, stdout } = await app.run('doctor');
    expect({ status, stdout, document: app.read('orders.app') }).toEqual({
      status: 1,
      stdout: saying('$KEYTURN_KEY'),
      document,
    });
  });

  it('tries a write to a file store, and leaves nothing behind', async () => {
    const app = project(server);
    expect(await storeRow(app)).toMatchObject({ result: 'ok' });
    expect(readdirSync(app.folder).sort()).toEqual(['ca.pem', 'keyturn.yaml']);
    app.config.store.path = 'ca.pem/store';
    app.save();
    expect((await app.run('doctor')).stdout).toContain('Cannot write to the store');
  });
});
