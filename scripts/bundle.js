import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const ROOT = fileURLToPath(new URL('..', import.meta.url));
const DIST = join(ROOT, 'dist');

/** @type {import('esbuild').BuildOptions & {write: false}} */
const COMMON = {
  absWorkingDir: ROOT,
  bundle: true,
  platform: 'node',
  target: 'node20',
  logLevel: 'warning',
  write: false,
};

/** Builds the handlers and the command, SDK and drivers included, and the package's entry points into dist/. */
export async function bundle() {
  const builds = await Promise.all([
    ...readdirSync(join(ROOT, 'functions')).map((name) => program(`functions/${name}`, `handlers/${name}`)),
    program('cli', 'cli'),
    entryPoint('infra', 'index'),
    entryPoint('client', 'client'),
  ]);
  const files = new Map(builds.flatMap(({ outputFiles }) => outputFiles.map(({ path, text }) => [path, text])));
  // Apps made by `cdk init` are CommonJS.
  files.set(join(DIST, 'package.json'), '{ "type": "commonjs" }\n');
  for (const [path, text] of files) writeIfChanged(path, text);
  for (const entry of readdirSync(DIST, { recursive: true, encoding: 'utf8' })) {
    const path = join(DIST, entry);
    if (path.endsWith('.mjs') && !files.has(path)) rmSync(path, { force: true });
  }
}

/**
 * Split, so that a job loads only the driver and the certificates that it uses.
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
    banner: { js: "import{createRequire as requireFrom}from'node:module';const require=requireFrom(import.meta.url);" },
  });
}

/**
 * @param {string} folder
 * @param {string} name
 */
function entryPoint(folder, name) {
  return build({
    ...COMMON,
    entryPoints: [`${folder}/index.ts`],
    outfile: `dist/${name}.js`,
    format: 'cjs',
    packages: 'external',
    // The constructs find the handlers from here. The client must not, since applications bundle it.
    ...(folder === 'infra' && {
      define: { 'import.meta.url': 'moduleUrl' },
      banner: { js: "'use strict';\nconst moduleUrl = require('node:url').pathToFileURL(__filename).href;" },
    }),
  });
}

/**
 * A sandbox or a test that is running meanwhile never sees a missing or half-written file.
 * @param {string} path
 * @param {string} text
 */
function writeIfChanged(path, text) {
  if (existsSync(path) && readFileSync(path, 'utf8') === text) return;
  mkdirSync(dirname(path), { recursive: true });
  const draft = join(DIST, `draft-${process.pid}`);
  writeFileSync(draft, text, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
  renameSync(draft, path);
}
