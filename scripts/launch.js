// Starts every npm script and cdk.json's app: it installs what is missing, builds, and runs the command. It is plain
// JavaScript, because on a fresh clone nothing that runs TypeScript is installed yet.
import { spawn, spawnSync } from 'node:child_process';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** @param {string} path */
const inRoot = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
/** @param {string} path */
const typeScript = (path) => ['--import', import.meta.resolve('tsx'), inRoot(path)];
/** @param {string} path */
const compiled = async (path) => [await (await import('./compile.js')).compile(path)];

/** @type {Record<string, () => string[] | Promise<string[]>>} */
const COMMANDS = {
  build: () => {
    // tsc never deletes the declarations of a source file that is gone, and the package would ship them.
    rmSync(inRoot('dist/types'), { recursive: true, force: true });
    return [inRoot('node_modules/typescript/bin/tsc'), '-p', inRoot('tsconfig.types.json')];
  },
  synth: () => [inRoot('dist/cli/index.mjs'), 'synth'],
  start: () => compiled('sandbox/demo/main.ts'),
  sandbox: () => compiled('sandbox/main.ts'),
  trial: () => compiled('trial/main.ts'),
  bench: () => typeScript('test/bench/main.ts'),
  test: () => [inRoot('node_modules/vitest/vitest.mjs'), 'run'],
};

const [name = '', ...rest] = process.argv.slice(2);
const command = COMMANDS[name];
if (!command) stop(`Usage: launch.js ${Object.keys(COMMANDS).join('|')}`);
const [major = 0, minor = 0] = process.versions.node.split('.').map(Number);
if (major < 20 || (major === 20 && minor < 19)) stop(`Keyturn needs Node 20.19 or later; this is ${process.version}.`);

install();
const { bundle } = await import('./bundle.js');
await bundle();

// Silence the AWS SDK's notice that its later versions will need a newer Node. The lock file pins the version.
const env = { ...process.env, AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true' };
const child = spawn(process.execPath, [...(await command()), ...rest], { stdio: 'inherit', env });
for (const signal of /** @type {const} */ (['SIGINT', 'SIGTERM', 'SIGHUP']))
  process.on(signal, () => child.kill(signal));
child.on('exit', (code) => process.exit(code ?? 1));

/**
 * @param {string} path
 * @returns {Record<string, {version?: string, optional?: boolean}>}
 */
function packagesIn(path) {
  return existsSync(inRoot(path)) ? JSON.parse(readFileSync(inRoot(path), 'utf8')).packages : {};
}

function install() {
  const present = packagesIn('node_modules/.package-lock.json');
  const locked = Object.entries(packagesIn('package-lock.json')).filter(([path, { optional }]) => path && !optional);
  if (locked.every(([path, { version }]) => present[path]?.version === version)) return;
  console.error('Installing npm packages ...');
  // Send npm's output to stderr, because a shell evaluates what the sandbox prints on stdout.
  const options = { cwd: inRoot(''), stdio: ['ignore', 2, 2], shell: process.platform === 'win32' };
  const flags = ['--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'];
  const { status } = spawnSync(
    'npm',
    ['ci', ...flags],
    /** @type {import('node:child_process').SpawnSyncOptions} */ (options),
  );
  if (status !== 0) stop('npm ci failed; see above.');
}

/**
 * @param {string} message
 * @returns {never}
 */
function stop(message) {
  console.error(message);
  process.exit(1);
}
