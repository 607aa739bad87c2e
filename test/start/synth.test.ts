/** The built `keyturn synth`, and what it writes, deployed in the sandbox. */
import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { App } from 'aws-cdk-lib';
import { ConfigStack } from '../../infra/config-stack.js';
import { sdkEnvironment } from '../../sandbox/account.js';
import { readConfig } from '../../shared/schema/config-file.js';
import { runCli } from '../support/cli.js';
import { Deployment, unique, usePostgres } from '../support/deployment.js';
import { codeOf, readerFolder } from '../support/pages.js';
import { temporaryFolder } from '../support/temporary-folder.js';
import { describeWith } from '../support/tools.js';

/** Unpacks a zip with Python's own reader, and prints the modes of its files. */
const UNZIP = `import sys, zipfile
archive = zipfile.ZipFile(sys.argv[1])
archive.extractall(sys.argv[2])
print(*{oct(each.external_attr >> 16) for each in archive.infolist()})`;

const templateIn = (folder) => JSON.parse(readFileSync(join(folder, 'template.json'), 'utf8'));
const digestsIn = (folder) =>
  Object.fromEntries(
    readdirSync(folder).map((name) => [
      name,
      createHash('sha256')
        .update(readFileSync(join(folder, name)))
        .digest('hex'),
    ]),
  );

describeWith('python', 'the pages for AWS', (bin) => {
  const server = usePostgres();
  beforeAll(() => server.db.query('CREATE DATABASE orders'));

  it('give a template that passes cfn-lint, and that creates and rotates a user from its zips', async () => {
    const { db } = server;
    const [start, plain] = [codeOf('docs/start-aws.md'), codeOf('docs/cloudformation.md')];
    const { path, sh } = readerFolder(['aws-cdk-lib', 'pg']);
    writeFileSync(path('ca.pem'), db.ca);
    const init = start('keyturn init').replace('db.example.com:5432', `${db.host}:${db.port}`).trim();
    const printed = await sh(`${init} --ca-file ca.pem`);
    for (const words of ['CREATE ROLE', 'admin.json']) expect(printed).toContain(start(words));
    await sh(plain('keyturn synth'));

    const file = path('keyturn.out/template.json');
    expect(readFileSync(file, 'utf8')).not.toMatch(/Bootstrap|cdk-|hnb659fds/i);
    // W3005 is a DependsOn that a reference already implies, which CDK writes by itself.
    const words = ['-c', 'from cfnlint.runner import main; main()', '--ignore-checks', 'W3005', '--template', file];
    const lint = spawnSync(join(bin, 'python'), words, { encoding: 'utf8' });
    expect({ status: lint.status, stdout: lint.stdout }, lint.stderr).toEqual({ status: 0, stdout: '' });

    const admin = { username: 'keyturn', password: unique('password') };
    await db.query(`SET log_statement = none; ${start('CREATE ROLE').replace('<password>', 'NULL')}`);
    await db.setPassword(admin.username, admin.password);
    const deployment = await Deployment.start(server);
    const { sandbox, cloud } = deployment;
    cloud.secrets.create('keyturn/orders/admin', JSON.stringify(admin));
    const template = templateIn(path('keyturn.out'));
    const { StackName, Code } = template.Metadata.Keyturn;
    for (const name of Code) {
      const modes = execFileSync(join(bin, 'python'), ['-c', UNZIP, path(`keyturn.out/${name}`), path(name)]);
      expect(String(modes)).toBe('0o100644\n');
      cloud.uploadedCode.set(`s3://mine/code/${name}`, path(name));
    }
    await expect(sandbox.deployTemplate(StackName, template, {})).rejects.toThrow('[CodeBucket] must have values');
    await sandbox.deployTemplate(StackName, template, { CodeBucket: 'mine', CodePrefix: 'code/' });
    await sandbox.settle();
    const first = deployment.current();
    expect(await db.accepts(first)).toBe(true);

    const env = { ...sdkEnvironment(sandbox.endpoint), DATABASE_SECRET: sandbox.output('SecretArn') };
    expect(await sh(start('keyturn rotate'), { env })).toMatch(/orders\/app +ok/);
    expect({ first: await db.accepts(first), now: await deployment.works() }).toEqual({ first: false, now: true });
    writeFileSync(path('app.mjs'), start('keyturn/client'));
    expect(await sh('node app.mjs', { env: { ...env, NODE_EXTRA_CA_CERTS: path('ca.pem') } })).toBe('app\n');
  });
});

describe('synth --out', () => {
  /** A copy of the package that has no CDK beside it, as after a global install. */
  function installedGlobally() {
    const folder = temporaryFolder();
    cpSync('dist', join(folder, 'dist'), { recursive: true, filter: (path) => basename(path) !== 'types' });
    return join(folder, 'dist/cli/index.mjs');
  }

  it("uses the project's CDK, gives the same bytes anywhere, and deletes only its own old zips", async () => {
    const [cwd, bin] = [temporaryFolder(), installedGlobally()];
    const out = join(cwd, 'out');
    const synth = (options) => runCli(['synth', '--json', '--out', 'out'], { cwd, ...options });
    const install = 'npm install --save-dev aws-cdk-lib@2 constructs@10';
    expect((await runCli(['init'], { cwd, bin })).stdout).toContain(install);
    expect(await synth({ bin })).toMatchObject({ status: 2, stderr: expect.stringContaining(install) });

    mkdirSync(join(cwd, 'node_modules'));
    symlinkSync(resolve('node_modules/aws-cdk-lib'), join(cwd, 'node_modules/aws-cdk-lib'));
    const first = await synth({ bin, env: { TZ: 'Pacific/Kiritimati' } });
    expect(first.status, first.stderr).toBe(0);
    const written = digestsIn(out);
    for (const zip of first.json[0].code) expect(`${written[basename(zip)]}.zip`).toBe(basename(zip));

    const [old, foreign] = ['0', 'f'].map((digit) => `${digit.repeat(64)}.zip`);
    const template = templateIn(out);
    template.Metadata.Keyturn.Code.push(old);
    writeFileSync(join(out, 'template.json'), JSON.stringify(template));
    for (const name of [old, foreign]) writeFileSync(join(out, name), '');
    expect((await synth({ env: { TZ: 'UTC' } })).status).toBe(0);
    expect(digestsIn(out)).toEqual({ ...written, [foreign]: expect.any(String) });
  });

  it("has the logical ids and the policies that a checkout's cdk.json has always given", async () => {
    const out = temporaryFolder();
    expect((await runCli(['synth', '--out', out])).status).toBe(0);
    const context = { '@aws-cdk/aws-iam:minimizePolicies': true };
    const app = new App({ outdir: temporaryFolder(), context, builtinCloudFormationValidation: false });
    new ConfigStack(app, readConfig('keyturn.yaml'));
    const withoutCode = ({ Resources, Outputs }) =>
      JSON.stringify({ Resources, Outputs }, (key, value) => (key === 'Code' ? undefined : value), 1);
    expect(withoutCode(templateIn(out))).toBe(withoutCode(app.synth().stacks[0].template));
  });

  it("warns of each of init's example values that is still in the config", async () => {
    const cwd = temporaryFolder();
    await runCli(['init'], { cwd });
    const file = join(cwd, 'keyturn.yaml');
    const edited = readFileSync(file, 'utf8')
      .replace('db.example.com', 'orders.internal')
      .replace('subnet-0123456789abcdef0', 'subnet-0aa11bb22cc33dd44');
    writeFileSync(file, edited);
    const { status, stderr } = await runCli(['synth', '--out', 'out'], { cwd });
    expect(status, stderr).toBe(0);
    expect(stderr.match(/\S+: \S+(?= is the example)/g)).toEqual([
      'aws.vpc.id: vpc-0123456789abcdef0',
      'aws.vpc.subnetIds: subnet-0123456789abcdef1',
      'databases.db.securityGroupIds: sg-0123456789abcdef0',
    ]);
  });

  it('does not replace a template.json that it did not write', async () => {
    const out = temporaryFolder();
    writeFileSync(join(out, 'template.json'), '{"Resources": {}}');
    const { status, stderr } = await runCli(['synth', '--out', out]);
    expect({ status, files: readdirSync(out) }).toEqual({ status: 2, files: ['template.json'] });
    expect(stderr).toContain('not one that Keyturn wrote');
    expect(templateIn(out)).toEqual({ Resources: {} });
  });

  it('refuses a config with a store, before it asks for the CDK', async () => {
    const [cwd, bin] = [temporaryFolder(), installedGlobally()];
    await runCli(['init', '--local'], { cwd });
    const result = await runCli(['synth', '--out', 'out'], { cwd, bin });
    expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining('"keyturn apply" runs it') });
  });
});
