/** The built `keyturn init`: its files, its refusals and its questions. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { describe, expect, it, onTestFinished } from 'vitest';
import { readConfig } from '../../shared/schema/config-file.js';
import { BIN, runCli } from '../support/cli.js';
import { temporaryFolder } from '../support/temporary-folder.js';

const URI = 'postgres://web:hunter2@db.example.com/orders';

describe('init with no terminal', () => {
  it.each([
    [['--local'], ['keyturn.yaml'], 1],
    [[], ['cdk.json', 'keyturn.yaml'], 4],
  ])('and the flags %j writes a valid config with marked placeholders', async (flags, files, count) => {
    const cwd = temporaryFolder();
    const { status, json } = await runCli(['init', '--json', ...flags], { cwd });
    expect({ status, files: readdirSync(cwd).sort() }).toEqual({ status: 0, files });
    expect(readConfig(join(cwd, 'keyturn.yaml')).databases.db.users.app.onUnknownPassword).toBe('fail');
    expect(readFileSync(join(cwd, 'keyturn.yaml'), 'utf8').match(/# FILL IN:/g)).toHaveLength(count);
    expect(json[0].placeholders).toHaveLength(count);
  });

  it("warns of a URI's password, and neither saves nor prints it", async () => {
    const cwd = temporaryFolder();
    const { status, stdout, stderr } = await runCli(['init', URI], { cwd });
    expect(status).toBe(0);
    expect(stderr).toContain('other processes can see');
    const files = readdirSync(cwd).map((name) => readFileSync(join(cwd, name), 'utf8'));
    expect([stdout, stderr, ...files].join()).not.toContain('hunter2');
  });

  it.each([
    [[`--url=${URI}`], "unknown option '--url'"],
    [['--user', URI], '--user must not hold a connection string'],
    [[URI, '--admin', 'web'], 'the same name'],
    [[URI, '--engine', 'mysql'], 'the URI is one of PostgreSQL'],
    [['--local', '--vpc', 'vpc-1'], 'cannot be used with'],
  ])('refuses %j, writes nothing, and repeats no password', async (words, cause) => {
    const cwd = temporaryFolder();
    const { status, stderr } = await runCli(['init', ...words], { cwd });
    expect({ status, files: readdirSync(cwd) }).toEqual({ status: 2, files: [] });
    expect(stderr).toContain(cause);
    expect(stderr).not.toContain('hunter2');
  });

  it.each(['cdk.json', 'keyturn.yaml'])('writes nothing if %s exists', async (name) => {
    const cwd = temporaryFolder();
    writeFileSync(join(cwd, name), 'mine');
    const { status, stderr } = await runCli(['init'], { cwd });
    expect({ status, files: readdirSync(cwd) }).toEqual({ status: 2, files: [name] });
    expect(stderr).toContain(`${name} exists already`);
    expect(readFileSync(join(cwd, name), 'utf8')).toBe('mine');
  });

  it('does not write through a link that leads nowhere', async () => {
    const cwd = temporaryFolder();
    symlinkSync('elsewhere', join(cwd, 'cdk.json'));
    const { status } = await runCli(['init'], { cwd });
    expect({ status, files: readdirSync(cwd) }).toEqual({ status: 2, files: ['cdk.json'] });
  });

  it('names the file of --config in cdk.json, and the CA file from the folder of that config', async () => {
    const cwd = temporaryFolder();
    writeFileSync(join(cwd, 'ca.pem'), rootCertificates[0]);
    const flags = ['--ca-file', 'ca.pem', '--no-vpc', '--secret', 'prod/web', '--stack-name', 'Prod'];
    await runCli(['--config', 'prod/my db.yaml', 'init', URI, ...flags], { cwd });
    expect(JSON.parse(readFileSync(join(cwd, 'cdk.json'), 'utf8')).context).toEqual({ config: 'prod/my db.yaml' });
    const { aws, databases } = readConfig(join(cwd, 'prod/my db.yaml'));
    expect(aws).toEqual({ stackName: 'Prod' });
    expect(databases.orders).toMatchObject({
      tls: { ca: rootCertificates[0] },
      users: { web: { secret: 'prod/web' } },
    });
    expect(databases.orders.users.web).not.toHaveProperty('create');
  });
});

describe('init on a terminal', () => {
  /** Types each answer once its question is on the screen. */
  async function converse(cwd, dialogue) {
    const child = spawn('script', ['-qec', `'${process.execPath}' '${BIN}' init`, '/dev/null'], { cwd });
    onTestFinished(() => void child.kill());
    const ended = once(child, 'close');
    let screen = '';
    child.stdout.on('data', (chunk) => (screen += chunk));
    let seen = 0;
    for (const [question, keys] of dialogue) {
      await expect.poll(() => screen.slice(seen), { interval: 10 }).toContain(question);
      seen = screen.length;
      child.stdin.write(keys);
    }
    const [status] = await ended;
    return { status, screen };
  }

  it('asks, asks again after a wrong answer, and never shows the password', async () => {
    const cwd = temporaryFolder();
    const { status, screen } = await converse(cwd, [
      ['as you type): ', 'postgres://web:hunter2\r'],
      ['as you type): ', `${URI}\r`],
      ['Where should Keyturn run?', '\r'],
      // The up arrow must not bring the URI back.
      ['User to rotate [web]', '\x1b[A\r'],
      ['exist already?', 'y\r'],
      ['Admin that', 'rotator\r'],
      ['CA file', '\r'],
      ["admin's secret", 'prod/admin\r'],
      ["user's secret", '\r'],
      ['VPC id', 'default\r'],
      ['VPC id', 'vpc-1\r'],
      ['subnet ids', 'subnet-1, subnet-2\r'],
      ['security group', 'sg-1\r'],
    ]);
    expect(status, screen).toBe(0);
    expect(screen).not.toContain('hunter2');
    expect(screen).toContain('The answer must be an id that starts with vpc-.');
    expect(screen).toContain('GRANT "web" TO "rotator" WITH ADMIN OPTION;');
    expect(readConfig(join(cwd, 'keyturn.yaml'))).toMatchObject({
      aws: { vpc: { id: 'vpc-1', subnetIds: ['subnet-1', 'subnet-2'] } },
      databases: {
        orders: {
          host: 'db.example.com',
          securityGroupIds: ['sg-1'],
          admin: { secret: 'prod/admin' },
          users: { web: { secret: 'keyturn/orders/users/web' } },
        },
      },
    });
  });

  it.each([
    ['Ctrl-C', '\x03'],
    ['Ctrl-D', '\x04'],
  ])('writes nothing after %s', async (_, key) => {
    const cwd = temporaryFolder();
    const { status } = await converse(cwd, [
      ['as you type): ', `${URI}\r`],
      ['Where should Keyturn run?', 'local\r'],
      ['User to rotate', key],
    ]);
    expect({ status, files: readdirSync(cwd) }).toEqual({ status: 130, files: [] });
  });
});
