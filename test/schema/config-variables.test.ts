import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Ajv from 'ajv';
import { beforeEach, describe, expect, it, vi } from 'vitest';
import { parse } from 'yaml';
import { jsonSchemas } from '../../scripts/json-schemas.js';
import { readConfig, readStateConfig } from '../../shared/schema/config-file.js';
import { configWarnings } from '../../shared/schema/config-warnings.js';
import { temporaryFolder } from '../support/temporary-folder.js';

const HEAD = 'store: {type: file}\ndatabases:\n  orders:\n    engine: postgres\n    host: db\n';
const user = (...lines) => `${HEAD}    users:\n      app:\n${lines.map((line) => `        ${line}\n`).join('')}`;

function read(content, reader = readConfig) {
  const file = join(temporaryFolder(), 'keyturn.yaml');
  writeFileSync(file, content);
  return reader(file);
}

beforeEach(() => {
  for (const [name, value] of Object.entries({ STAGE: 'prod', PORT: '6432', EMPTY: '', UNSET: undefined }))
    vi.stubEnv(name, value);
});

describe('${env:NAME}', () => {
  it('fills a value of any type, or a part of one', () => {
    const text = `${user('username: app_${env:STAGE}_${env:PORT}')}    port: \${env:PORT}\n`;
    expect(read(text).databases.orders).toMatchObject({ port: 6432, users: { app: { username: 'app_prod_6432' } } });
  });

  it.each(['a: b # c', '${env:STAGE}', "$& $' $$", '{x: [1'])('takes the value %s as plain text', (value) => {
    vi.stubEnv('NAME', value);
    expect(read(user('username: ${env:NAME}')).databases.orders.users.app.username).toBe(value);
  });

  it('can be escaped', () => {
    const config = read(user('username: $${env:UNSET}'));
    expect(config.databases.orders.users.app.username).toBe('${env:UNSET}');
    expect(configWarnings(config)).toEqual([]);
  });

  it.each([
    [
      'username: ${env:UNSET}',
      'line 8: databases.orders.users.app.username: the environment variable UNSET is not set',
    ],
    ['username: ${env:toString}', 'toString is not set'],
    ['username: ${env:UNSET:-app}', 'no default'],
    ['username: ${env:STAGE', 'is not of the form'],
    ['strategy: ${env:STAGE}', 'must be in-place or overlap (from $STAGE)'],
    ['rotateWhenChanged: {stage: ${env:STAGE}}', 'put quotes around'],
    ["rotateWhenChanged: {'${env:STAGE}': x}", 'works only in values'],
  ])('refuses %s', (line, words) => {
    expect(() => read(user(line))).toThrow(words);
  });

  it.each([
    [
      'username: app_${STAGE}',
      'users.app.username: ${STAGE} is taken as it is written. To read the environment, write ${env:STAGE}.',
    ],
    ['username: ${{ env.STAGE }}', 'write ${env:NAME}'],
    ["rotateWhenChanged: {'${STAGE}': x}", 'variables work only in values'],
    ['username: app${env:EMPTY}', 'EMPTY is empty'],
  ])('warns of %s', (line, words) => {
    expect(configWarnings(read(user(line)))).toEqual([expect.stringContaining(words)]);
  });

  it('is never put into a shell command, where ${NAME} is no mistake', () => {
    const command = 'echo ${env:STAGE} ${STAGE} $${env:STAGE}';
    const hooks = { get: command, put: command, lock: command, unlock: command, validate: command };
    const users = { app: { deliver: [{ file: 'app.env', format: 'dotenv', reload: command }] } };
    const databases = { other: { engine: 'custom', program: command, users } };
    const written = { store: { type: 'exec', ...hooks }, state: hooks, onEvent: command, databases };
    const config = read(JSON.stringify(written));
    expect(config).toMatchObject(written);
    expect(configWarnings(config)).toEqual(Array(13).fill(expect.stringContaining('Write "$STAGE"')));
  });

  it('is filled in a value that an anchor also gives to a command', () => {
    const config = read(`${user('username: &name ${env:STAGE}')}onEvent: *name\n`);
    expect(config).toMatchObject({
      onEvent: '${env:STAGE}',
      databases: { orders: { users: { app: { username: 'prod' } } } },
    });
  });
});

describe('an x- key', () => {
  it("is ignored beside Keyturn's own keys, together with its variables", () => {
    const plain = user('create: false', 'deliver: [{file: a, format: dotenv}]');
    const extended = user('<<: *user', 'x-team: shop', 'deliver: [{file: a, format: dotenv, x-why: b}]');
    expect(read(`x-user: &user {create: false}\nx-unused: \${env:UNSET}\n${extended}`)).toEqual(read(plain));
  });

  it('is a name like any other where keys are names', () => {
    const text = user('rotateWhenChanged: {x-build: "7"}').replace('orders', 'x-ray').replace('app', 'x-app');
    expect(read(text).databases['x-ray'].users['x-app'].rotateWhenChanged).toEqual({ 'x-build': '7' });
  });
});

it('the JSON Schema lets an editor accept both, and still no other mistake', () => {
  const isValid = (text) => new Ajv({ strict: false }).validate(jsonSchemas()['config.schema.json'], parse(text));
  expect(isValid(user('x-team: shop', 'create: ${env:A}', 'strategy: ${env:B}', 'maxAge: ${env:C}'))).toBe(true);
  for (const line of ['team: shop', 'create: maybe', 'strategy: other', 'maxAge: long'])
    expect(isValid(user(line)), line).toBe(false);
});

describe('the state section', () => {
  const STATE = 'state: {get: cat s, put: cat > s}\n';

  it('is read without the rest of the file', () => {
    const { state } = read(STATE + user('username: ${env:UNSET}'), readStateConfig);
    expect(state).toEqual({ get: 'cat s', put: 'cat > s' });
  });

  it('is not taken for a stack when it stands alone', () => {
    expect(() => read(STATE)).toThrow('for "keyturn state" alone');
  });

  it.each([
    [HEAD, 'state: is required'],
    ['state: {get: a}', 'state.put: is required'],
    ['state: {get: a, put: b, lock: c}', 'needs both lock and unlock'],
    ['state: {get: a, put: b, valdiate: c}', 'did you mean "validate"'],
  ])('refuses %s', (text, words) => {
    expect(() => read(text, readStateConfig)).toThrow(words);
  });
});
