/**
 * Installs the package as a user would, once from `npm pack` and once from a git URL of the last commit, each time in a
 * new folder outside the checkout. Then it uses the client, the command from `init` on, and the constructs: the first
 * time with the checkout's CDK, and the second with the oldest that the package allows. It needs the npm registry, so CI
 * runs it and the test suites do not.
 */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { sdkEnvironment } from '../sandbox/account.js';
import { Postgres, type Login } from '../sandbox/programs/postgres.js';

/** The examples that use nothing of the CDK's that its oldest supported release lacks. */
const EXAMPLES = ['cdk-app', 'eks', 'existing-secret', 'other-account', 'rds-proxy', 'shared-rotator'];
const CDK = ['aws-cdk-lib', 'constructs'];
const APP = `
import { App, Duration, Stack } from 'aws-cdk-lib';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { DatabaseSource, RotationTiming, Rotator, Strategy } from 'keyturn';
import { parseEvent, type KeyturnEvent } from 'keyturn/client';

export const parse = (event: unknown): KeyturnEvent => parseEvent(event);
const app = new App({ outdir: 'cdk.out' });
const stack = new Stack(app, 'Mine');
const adminSecret = Secret.fromSecretNameV2(stack, 'Admin', 'admin');
const source = DatabaseSource.fromEndpoint({ engine: 'postgres', host: 'db.example.com', adminSecret });
const options = { create: true, strategy: Strategy.overlap(), schedule: RotationTiming.rate(Duration.days(7)) };
new Rotator(stack, 'Rotator').addDatabase('orders', { source }).addUser('app', options);
${EXAMPLES.map((name) => `for (const define of Object.values<Function>(require('./${name}'))) define(app);`).join('\n')}
app.synth();
`;
/** The settings that `cdk init` used to write. They ignore a package's `exports`, and the types must still resolve. */
const TSCONFIG = {
  compilerOptions: { target: 'ES2020', module: 'commonjs', strict: true, skipLibCheck: true, types: ['node'] },
};

const scratch = mkdtempSync(join(tmpdir(), 'keyturn-package-'));
const postgres = await Postgres.start();
try {
  const admin = await postgres.addAdmin('admin');
  execFileSync('npm', ['pack', '--silent', '--pack-destination', scratch], { stdio: ['ignore', 'ignore', 'inherit'] });
  const { version, peerDependencies } = manifestIn('.');
  const oldest = CDK.map((name) => `${name}@${peerDependencies[name]?.replace('^', '')}`);
  await check('tarball', join(scratch, `keyturn-${version}.tgz`), admin, CDK.map(installed));
  await check('git', `git+file://${resolve('.')}`, admin, oldest);
} finally {
  await postgres.remove();
  rmSync(scratch, { recursive: true, force: true });
}

function manifestIn(folder: string) {
  const text = readFileSync(join(folder, 'package.json'), 'utf8');
  return JSON.parse(text) as { version: string; peerDependencies: Record<string, string> };
}

function installed(name: string): string {
  return `${name}@${manifestIn(`node_modules/${name}`).version}`;
}

async function check(name: string, source: string, admin: Login, cdk: string[]): Promise<void> {
  const cwd = mkdtempSync(join(scratch, name));
  const quiet = { CDK_DISABLE_CLI_TELEMETRY: 'true', CDK_DISABLE_VERSION_CHECK: 'true', CDK_HOME: cwd };
  const env = {
    ...process.env,
    ...sdkEnvironment('http://127.0.0.1:9'),
    ...quiet,
    KEYTURN_ADMIN_PASSWORD: admin.password,
  };
  const run = (program: string, ...words: string[]) =>
    execFileSync(program, words, { cwd, env, encoding: 'utf8', stdio: ['ignore', 'pipe', 'inherit'] });
  const write = (file: string, content: unknown) =>
    writeFileSync(join(cwd, file), typeof content === 'string' ? content : JSON.stringify(content));
  const read = (file: string) => readFileSync(join(cwd, file), 'utf8');
  const install = (...packages: string[]) =>
    run('npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', ...packages);
  write('package.json', { name: 'mine', private: true });
  install(source);

  assert(!existsSync(join(cwd, 'node_modules/aws-cdk-lib')), 'The CDK was installed with the package.');
  run(
    process.execPath,
    '-e',
    "require('keyturn/client').parseEvent.call; import('keyturn/client').then((m) => m.createPgPool.call)",
  );

  for (const shipped of ['CONTRIBUTING.md', 'docs/start-aws.md', 'examples/terraform/stack/main.tf'])
    assert(existsSync(join(cwd, 'node_modules/keyturn', shipped)), `The package lacks ${shipped}.`);

  const keyturn = (...words: string[]) => run('npx', '--no', '--', 'keyturn', ...words);
  const uri = `postgres://${name}@${postgres.host}:${postgres.port}/postgres?sslrootcert=ca.pem`;
  write('ca.pem', postgres.ca);
  keyturn('init', '--local', '--config', 'local.yaml', '--uri', uri, '--admin', admin.username);
  const local = (...words: string[]) => keyturn('--config', 'local.yaml', ...words);
  const after = (...words: string[]) => local(...words) && (JSON.parse(local('get', `postgres/${name}`)) as Login);
  const [first, second] = [after('apply'), after('rotate', `postgres/${name}`)];
  assert(
    first && second && (await postgres.accepts(second)) && !(await postgres.accepts(first)),
    'The command did not rotate.',
  );

  install(...cdk, installed('@types/node'), 'typescript@5');
  assert(!existsSync(join(cwd, 'node_modules/esbuild')), 'esbuild was installed with the package.');
  write('app.ts', APP);
  for (const example of EXAMPLES) write(`${example}.ts`, read(`node_modules/keyturn/examples/${example}.ts`));
  write('tsconfig.json', TSCONFIG);
  run('npx', '--no', 'tsc');
  run(process.execPath, 'app.js');
  assert.match(read('cdk.out/Mine.template.json'), /Custom::KeyturnCredential/);

  keyturn('init');
  // The checkout's cdk command saves an install. It runs the app that the new cdk.json names.
  run(
    resolve('node_modules/.bin/cdk'),
    'synth',
    '--no-notices',
    '--no-lookups',
    '--no-version-reporting',
    '--no-validation',
    '--quiet',
  );
  keyturn('synth', '--out', 'plain');
  const idsIn = (file: string) => Object.keys((JSON.parse(read(file)) as { Resources: object }).Resources);
  assert.match(read('plain/template.json'), /Custom::KeyturnCredential/);
  assert.deepEqual(idsIn('plain/template.json'), idsIn('cdk.out/Keyturn.template.json'));
  console.log(`The package works when installed from a ${name === 'git' ? 'git URL' : name}, with ${cdk[0]}.`);
}
