/** `keyturn state` with real OpenTofu and gpg. */
import { mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { blockUnder } from '../support/pages.js';
import { filesHolding, gpgKeyring, recipe } from '../support/store-recipes.js';
import { describeWith } from '../support/tools.js';
import { PLAIN, workspace } from './workspace.js';

const TITLE = "Keeping Terraform's state with your own commands";
const block = (heading, language) => blockUnder('state', heading, language);
const saying = (words) => expect.stringContaining(words);
const SECRET = 'hunter2-in-the-state';
/**
 * Creating the resource notes that in `created`, and then takes as long as the file `slow` exists. The provisioner
 * ignores SIGINT, as a provider does. If the same signal ends it, OpenTofu now and then sends a state without the resource.
 */
const MAIN = `
variable "secret" { sensitive = true }
resource "terraform_data" "database" {
  input = var.secret
  provisioner "local-exec" {
    command = "trap '' INT; echo >> created; while [ -e slow ]; do sleep 0.05; done"
  }
}`;
const APPLY = 'exec keyturn state -- tofu apply -auto-approve';

describeWith('opentofu', 'keyturn state with OpenTofu', (bin) => {
  function terraform(state, { hasBackend = true } = {}) {
    const home = workspace(state, { bin });
    home.env.TF_VAR_secret = SECRET;
    home.write('main.tf', MAIN);
    if (hasBackend) home.write('backend.tf', block(TITLE, 'hcl'));
    return home;
  }

  async function initialised(state) {
    const home = terraform(state);
    expect(await home.sh('keyturn state -- tofu init')).toMatchObject({ status: 0 });
    return home;
  }

  function withGpg(heading, options) {
    const home = terraform(parse(block(heading, 'yaml')).state, options);
    Object.assign(home.env, gpgKeyring(home.folder));
    return home;
  }

  it('keeps the state in gpg as the manual says, also for a saved plan, and leaves no plain text', async () => {
    const home = withGpg(TITLE);
    expect(await home.sh(block(TITLE, 'sh'), 'yes\n')).toMatchObject({ status: 0, stderr: '' });
    home.env.TF_VAR_secret = `${SECRET}-2`;
    expect(await home.sh('keyturn state -- tofu plan -detailed-exitcode')).toMatchObject({ status: 2 });
    expect(await home.sh(block('Saved plans', 'sh'))).toMatchObject({ status: 0, stderr: saying('saved plan') });
    expect((await home.sh('gpg -qd state.gpg')).stdout).toContain(`${SECRET}-2`);
    expect({ created: home.read('created'), plain: filesHolding(SECRET, home.folder) }).toEqual({
      created: '\n',
      plain: [],
    });
  });

  it('moves a local state, and names the files that still have it', async () => {
    const home = withGpg(TITLE, { hasBackend: false });
    await home.sh('tofu init; tofu apply -auto-approve');
    home.write('backend.tf', block(TITLE, 'hcl'));
    expect(await home.sh(block('Moving a local state', 'sh'), 'yes\n')).toMatchObject({
      status: 0,
      stdout: saying('terraform_data.database\n'),
      stderr: saying('plain text in terraform.tfstate.backup'),
    });
    expect(await home.sh('keyturn state -- tofu plan -detailed-exitcode')).toMatchObject({ status: 0, stderr: '' });
    expect(filesHolding(SECRET, home.folder)).toEqual([]);
  });

  it('keeps a state for each name', async () => {
    const home = withGpg('Several states');
    await home.sh(`keyturn state -- tofu init; ${block('Several states', 'sh')}`, 'yes\n');
    const plan = (name) => home.sh(`keyturn state --name ${name} -- tofu plan -detailed-exitcode`);
    expect({ staging: (await plan('staging')).status, prod: (await plan('prod')).status }).toEqual({
      staging: 0,
      prod: 2,
    });
  });

  it('creates nothing when get fails', async () => {
    const home = await initialised(PLAIN);
    home.configure({ ...PLAIN, get: 'echo no secret key >&2; exit 2' });
    home.env.TF_HTTP_RETRY_MAX = '0';
    expect(await home.sh(APPLY)).toMatchObject({
      status: 1,
      stderr: saying('exited with status 2 for default: no secret key'),
    });
    expect(home.has('created')).toBe(false);
  });

  it('says where a vetoed state went, without showing it, and takes it back as the manual says', async () => {
    const home = await initialised({ ...PLAIN, validate: 'echo not on Fridays >&2; cat >&2; exit 1' });
    const { status, stderr } = await home.sh(APPLY);
    expect({ status, isStored: home.has('stored') }).toEqual({ status: 1, isStored: false });
    expect(stderr).toMatch(/not on Fridays.*plain text in errored.tfstate/s);
    expect(stderr).not.toContain(SECRET);

    home.configure(PLAIN);
    await home.sh(`${/run "(.*?)"/.exec(stderr.split('plain text in')[1])[1]}; rm errored.tfstate`);
    expect(await home.sh('keyturn state -- tofu plan -detailed-exitcode')).toMatchObject({ status: 0, stderr: '' });
  });

  it.each([
    ['SIGINT', APPLY],
    ['SIGTERM', APPLY],
    ['SIGTERM', 'exec keyturn state -- sh -c "tofu apply -auto-approve; true"'],
  ])('saves the state and frees the lock when %s hits the whole group of: %s', async (signal, line) => {
    const home = await initialised({ ...PLAIN, lock: 'mkdir held', unlock: 'rmdir held' });
    home.write('slow', '');
    const running = home.sh(line);
    await home.until('created');
    process.kill(-running.pid, signal);
    const { status, stdout } = await running;
    expect(status).not.toBe(0);
    expect(stdout).toContain('Gracefully shutting down');
    expect(stdout).not.toContain('Two interrupts');
    expect({ state: home.read('stored'), isHeld: home.has('held') }).toEqual({ state: saying(SECRET), isHeld: false });
  });

  /** Applies through a program that starts OpenTofu, and runs these lines of Python while the resource is being created. */
  async function interruptedOnTerminal(lines) {
    const home = await initialised({ ...PLAIN, lock: 'mkdir held', unlock: 'rmdir held' });
    home.write('slow', '');
    home.write(
      'deploy.cjs',
      `const tofu = require('child_process').spawn('tofu', ['apply', '-auto-approve'], { stdio: 'inherit' });
      require('fs').writeFileSync('pids', process.pid + ' ' + tofu.pid);`,
    );
    home.write(
      'terminal.py',
      `import os, pty, select, time
from signal import SIGINT, SIGKILL, SIGTERM, alarm
keyturn, fd = pty.fork()
if keyturn == 0: os.execvp('keyturn', ['keyturn', 'state', '--', '${process.execPath}', 'deploy.cjs'])
alarm(60)
while not os.path.exists('created'): select.select([fd], [], [], 0.05)[0] and os.read(fd, 4096)
program, tofu = map(int, open('pids').read().split())
def ctrl_c(): os.write(fd, b'\\x03')
def outwait_program():
  while os.path.exists(f'/proc/{program}'): time.sleep(0.01)
${lines}
os.waitpid(keyturn, 0)`,
    );
    const { status, stderr } = await home.sh('python3 terminal.py');
    expect({ status, stderr, isHeld: home.has('held') }).toEqual({ status: 0, stderr: '', isHeld: false });
    return home;
  }

  it.each([
    ['Ctrl-C ends', 'ctrl_c()'],
    // A terminal signals one process after another, so this order occurs by itself now and then.
    [
      'Ctrl-C reaches Keyturn after it has ended',
      'os.kill(program, SIGINT); outwait_program(); os.kill(tofu, SIGINT); os.kill(keyturn, SIGINT)',
    ],
    ['SIGTERM, before a Ctrl-C, ends', 'os.kill(keyturn, SIGTERM); outwait_program(); ctrl_c()'],
  ])('saves the state on a terminal when %s the program that started Terraform', async (_, lines) => {
    const home = await interruptedOnTerminal(lines);
    expect({ state: home.read('stored'), isErrored: home.has('errored.tfstate') }).toEqual({
      state: saying(SECRET),
      isErrored: false,
    });
  });

  it('ends on a terminal, and frees the lock, when Terraform dies with it', async () => {
    const home = await interruptedOnTerminal("os.kill(tofu, SIGKILL); os.remove('slow'); os.kill(keyturn, SIGTERM)");
    expect(home.has('stored')).toBe(false);
  });

  it('saves the state when a script ends before the Terraform that it started, and Keyturn gets no signal', async () => {
    const home = await initialised(PLAIN);
    home.write('slow', '');
    home.write('deploy.sh', 'tofu apply -auto-approve & until [ -e created ]; do sleep 0.05; done; exit 124');
    const running = home.sh('keyturn state -- sh deploy.sh 2> said');
    await expect.poll(() => home.has('said') && home.read('said')).toMatch(/Waiting|without freeing/);
    rmSync(home.path('slow'));
    expect({ status: (await running).status, state: home.read('stored') }).toEqual({
      status: 124,
      state: saying(SECRET),
    });
  });

  it('refuses a second run, on this machine or another, and names the first', async () => {
    const { lock, unlock } = recipe('A lock');
    const [first, other] = [await initialised(PLAIN), await initialised(PLAIN)];
    mkdirSync(first.path('locks'));
    symlinkSync('/bin/true', other.path('bin/sleep'));
    for (const home of [first, other]) {
      home.configure({ ...PLAIN, lock, unlock });
      home.env.LOCKS = first.path('locks');
    }
    first.write('slow', '');
    const running = first.sh(APPLY);
    await first.until('created');
    const { ID } = JSON.parse(first.read('locks/default'));
    for (const home of [first, other])
      expect(await home.sh(APPLY)).toMatchObject({ status: 1, stderr: saying(`force-unlock ${ID}`) });
    rmSync(first.path('slow'));
    expect(await running).toMatchObject({ status: 0 });

    first.write('locks/default', '{"ID":"dead-runner"}');
    const forceUnlock = (id) => other.sh(block('Locking', 'sh').replace('ID', id), 'yes\n');
    other.env.TF_HTTP_RETRY_MAX = '0';
    expect(await forceUnlock('another')).toMatchObject({ status: 1, stderr: saying('still held') });
    expect(await forceUnlock('dead-runner')).toMatchObject({ status: 0 });
    expect(await other.sh(APPLY)).toMatchObject({ status: 0 });
  });

  it('carries a state of 100 MB through gpg and back', async () => {
    const home = withGpg(TITLE);
    const value = 'größer als üblich '.repeat(5_000_000);
    const outputs = { big: { value, type: 'string' } };
    home.write(
      'big.json',
      JSON.stringify({ version: 4, terraform_version: '1.6.0', serial: 1, lineage: 'x', outputs }),
    );
    const { status, stderr } = await home.sh(
      'keyturn state -- sh -ec "tofu init; tofu state push big.json; tofu output -raw big > back"',
    );
    expect({ status, stderr, isWhole: home.read('back') === value }).toEqual({ status: 0, stderr: '', isWhole: true });
  });
});
