import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { writeIfChanged } from './write-if-changed.js';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const DIST = join(ROOT, 'dist');
/** The files and folders that the build depends on. A change in any of them causes a new build. */
const SOURCES = [
  'cli',
  'client',
  'functions',
  'infra',
  'shared',
  'scripts/bundle.js',
  'package.json',
  'package-lock.json',
  'tsconfig.json',
];
/** Holds the digests of the last build's sources and results. */
const STAMP = join(ROOT, 'node_modules/.cache/keyturn/bundled');

/** Starts each chunk of a handler and of the command. */
const PROGRAM_BANNER = [
  // The bundled CommonJS packages need `require` for Node's own modules.
  "import{createRequire as requireFrom}from'node:module';const require=requireFrom(import.meta.url);",
  // Node has this global from version 21 on. Without it, `pg` loads the whole of `fetch` to find out whether it runs on
  // Cloudflare, which takes a tenth of a short command's time.
  "globalThis.navigator??={userAgent:'Node.js/20'};",
].join('');

/** @type {import('esbuild').BuildOptions & {write: false}} */
const COMMON = {
  absWorkingDir: ROOT,
  bundle: true,
  platform: 'node',
  target: 'node20',
  logLevel: 'warning',
  write: false,
};

/**
 * Brings dist/ up to date. It builds nothing if neither the sources nor the bundles have changed since the last build.
 */
export async function bundle() {
  const sources = digest(SOURCES.flatMap(filesIn));
  const stamp = () => `${sources} ${digest(filesIn('dist').filter((path) => /\.(m?js|json)$/.test(path)))}\n`;
  if (existsSync(STAMP) && readFileSync(STAMP, 'utf8') === stamp()) return;
  await buildAll();
  writeIfChanged(STAMP, stamp());
}

/** Builds the handlers and the command, SDK and drivers included, and the package's entry points. */
async function buildAll() {
  const builds = await Promise.all([
    ...readdirSync(join(ROOT, 'functions')).map((name) => program(`functions/${name}`, `handlers/${name}`)),
    program('cli', 'cli'),
    entryPoint('infra/index.ts', 'index'),
    entryPoint('client/index.ts', 'client'),
    // `keyturn synth` supplies the CDK, which may be installed far from Keyturn. Everything else must be in the bundle.
    entryPoint('infra/app.ts', 'app', { external: ['aws-cdk-lib', 'constructs'] }),
  ]);
  const files = new Map(builds.flatMap(({ outputFiles }) => outputFiles.map(({ path, text }) => [path, text])));
  // The package's entry points are CommonJS, because the apps that `cdk init` makes are.
  files.set(join(DIST, 'package.json'), '{ "type": "commonjs" }\n');
  for (const [path, text] of files) writeIfChanged(path, text);
  for (const entry of readdirSync(DIST, { recursive: true, encoding: 'utf8' })) {
    const path = join(DIST, entry);
    if (path.endsWith('.mjs') && !files.has(path)) rmSync(path, { force: true });
  }
}

/**
 * Bundles a handler or the command. The bundle is split into chunks, so that a job loads only the driver and the
 * certificates that it uses.
 * @param {string} source
 * @param {string} target
 */
function program(source, target) {
  return build({
    ...COMMON,
    entryPoints: [`${source}/index.ts`],
    outdir: `dist/${target}`,
    outExtension: { '.js': '.mjs' },
    format: 'esm',
    splitting: true,
    minify: true,
    mainFields: ['module', 'main'],
    external: ['pg-native'],
    banner: { js: PROGRAM_BANNER },
  });
}

/**
 * @param {string} source
 * @param {string} name
 * @param {Pick<import('esbuild').BuildOptions, 'external' | 'packages'>} leftOut What the bundle requires at run time.
 */
function entryPoint(source, name, leftOut = { packages: 'external' }) {
  return build({
    ...COMMON,
    entryPoints: [source],
    outfile: `dist/${name}.js`,
    format: 'cjs',
    ...leftOut,
    // `infra/private/handler-function.ts` finds the handlers relative to `import.meta.url`, which CommonJS lacks, so
    // the bundle is given the URL that this source file would have in the installed package. The client gets no such
    // banner, because applications bundle it again.
    ...(source.startsWith('infra/') && {
      define: { 'import.meta.url': 'moduleUrl' },
      banner: {
        js:
          "'use strict';\nconst moduleUrl = " +
          "new URL('../infra/private/handler-function.ts', require('node:url').pathToFileURL(__filename)).href;",
      },
    }),
  });
}

/**
 * A file, or all the files under a folder.
 * @param {string} name
 * @returns {string[]}
 */
function filesIn(name) {
  const path = join(ROOT, name);
  const found = statSync(path, { throwIfNoEntry: false });
  if (!found?.isDirectory()) return found ? [path] : [];
  return readdirSync(path)
    .sort()
    .flatMap((entry) => filesIn(join(name, entry)));
}

/** @param {string[]} paths */
function digest(paths) {
  const hash = createHash('sha256');
  for (const path of paths) hash.update(`${path}\0`).update(readFileSync(path));
  return hash.digest('hex');
}
