import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { App } from 'aws-cdk-lib';
import { expect, it, vi } from 'vitest';
import { parseAllDocuments, stringify } from 'yaml';
import { definitionsOf } from '../../cli/local/definitions.js';
import { ConfigStack } from '../../infra/config-stack.js';
import { readConfig, readStateConfig } from '../../shared/schema/config-file.js';
import { configWarnings } from '../../shared/schema/config-warnings.js';
import { issue } from '../certificates/issue.js';
import { temporaryFolder } from '../support/temporary-folder.js';
import { configsAround, isWhole } from './config-fragments.js';
import { blocksIn, LANGUAGES } from './markdown.js';

const SHELL_KEYS = ['get', 'put', 'lock', 'unlock', 'validate', 'onEvent', 'reload', 'program'];
let keyPair;

function check(text) {
  const documents = parseAllDocuments(text, { merge: true }).map((document) => {
    if (document.errors.length > 0) throw document.errors[0];
    return document.toJS();
  });
  if (documents.some((data) => data.apiVersion)) {
    for (const manifest of documents) expect(manifest).toHaveProperty('kind');
    return;
  }
  const [data] = documents;
  for (const [key, value] of entriesIn(data))
    if (SHELL_KEYS.includes(key) && typeof value === 'string') execFileSync('sh', ['-nc', value], { stdio: 'pipe' });
  for (const [, name] of text.matchAll(/\$\{env:(\w+)\}/g))
    vi.stubEnv(name, name.endsWith('PORT') ? '5432' : 'example');

  if (Object.keys(data).join() === 'state' && data.state.get) readStateConfig(saved(text, data));
  else if (isWhole(data)) use(saved(text, data));
  else useOneOf(configsAround(data));
}

function useOneOf(configs) {
  const refusals = new Set();
  for (const config of configs) {
    try {
      return use(saved(stringify(config), config));
    } catch (error) {
      refusals.add(error.message.replace(/\S*keyturn\.yaml(, line \d+)?/g, ''));
    }
  }
  throw new Error(`It fits in no config:\n${[...refusals].join('\n')}`);
}

function use(file) {
  const config = readConfig(file);
  const warnings = configWarnings(config);
  if (warnings.length > 0) throw new Error(warnings.join('\n'));
  if (config.store) definitionsOf(config, file);
  else new ConfigStack(new App({ outdir: dirname(file), context: { 'aws:cdk:disable-asset-staging': true } }), config);
}

/** Writes the config and the certificate files that it names. An absolute path is moved into the config's folder. */
function saved(text, data) {
  const folder = temporaryFolder();
  const files = entriesIn(data).flatMap(([key, value]) => (key === 'tls' ? Object.entries(value) : []));
  for (const [key, name] of files.filter(([key]) => ['ca', 'cert', 'key'].includes(key))) {
    keyPair ??= issue();
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), key === 'key' ? keyPair.key : keyPair.cert);
    if (name.startsWith('/')) text = text.replaceAll(` ${name}`, ` .${name}`);
  }
  writeFileSync(join(folder, 'keyturn.yaml'), text);
  return join(folder, 'keyturn.yaml');
}

function entriesIn(data) {
  if (typeof data !== 'object' || data === null) return [];
  return Object.entries(data).flatMap((entry) => [entry, ...entriesIn(entry[1])]);
}

it.each(blocksIn(LANGUAGES.config).map(({ where, value }) => [where, value]))('%s is valid', (_, text) => check(text));

const ORDERS = 'engine: postgres, host: db.example.com';

it.each([
  ['bad YAML', 'users: { app', /Flow map/],
  ['keys of no section', 'colour: red', /No section/],
  ['an unknown key in a part', 'users: { app: { creat: true } }', /creat/],
  ['a wrong value in a part', 'retireAfter: soon', /must be a duration/],
  ['a whole config that lacks a key', 'databases: { orders: { engine: postgres } }', /host/],
  ['half a state section', 'state: { get: cat stored }', /put/],
  ['a command that the shell cannot parse', 'onEvent: if true', /syntax error/i],
  ['a config that gets a warning', `databases: { orders: { ${ORDERS}, dbname: '\${NAME}' } }`, /as it is written/],
  [
    'what only the command refuses',
    `{ store: { type: file }, databases: { orders: { ${ORDERS}, users: { a: {}, A: {} } } } }`,
    /Declare it once/,
  ],
  [
    'what only the constructs refuse',
    `databases: { orders: { ${ORDERS}, users: { a: {}, b: { username: a } } } }`,
    expect.objectContaining({ name: 'KeyturnMisuse' }),
  ],
  ['a manifest with no kind', 'apiVersion: v1', /kind/],
])('finds %s', (_, text, refusal) => {
  expect(() => check(text)).toThrow(refusal);
});
