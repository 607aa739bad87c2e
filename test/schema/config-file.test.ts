import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Ajv from 'ajv';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { jsonSchemas } from '../../scripts/json-schemas.js';
import { readConfig } from '../../shared/schema/config-file.js';
import { findEngine } from '../../shared/schema/engines/index.js';
import { temporaryFolder } from '../support/temporary-folder.js';

const HEAD = 'databases:\n  orders:\n    engine: postgres\n    host: db\n';
const user = (body) => `${HEAD}    users:\n      app: ${body}\n`;

function read(content, folder = temporaryFolder()) {
  writeFileSync(join(folder, 'keyturn.yaml'), content);
  return readConfig(join(folder, 'keyturn.yaml'));
}

describe("init's mark for an example value", () => {
  it.each([
    ['after a map with a merge key', user('{ <<: *u } # FILL IN later')],
    ['below a map with a merge key', user('\n        <<: *u\n        # FILL IN later')],
    ['in a section that is ignored', `x-notes:\n  host: db.example.com # FILL IN\n${HEAD}`],
  ])('does no harm %s', (_, text) => {
    expect(read(`x-user: &u { username: app }\n${text}`).reading.warnings).toEqual([]);
  });
});

describe('a config file', () => {
  it.each(['aurora-postgresql', 'postgresql', 'Postgres'])('understands the engine %s', (spelling) => {
    expect(findEngine(read(HEAD.replace('postgres', spelling)).databases.orders.engine)).toEqual({
      engine: 'postgres',
    });
  });

  it('takes a port as a number or as text', () => {
    for (const port of ['5432', '"5432"']) expect(read(`${HEAD}    port: ${port}\n`).databases.orders.port).toBe(5432);
  });

  it('takes fixed words in any letter case', () => {
    const text = `${user('{create: TRUE, strategy: Overlap, onDrift: REPORT, checkEvery: Never, retireAfter: 2H, schedule: Rate(7 Days)}')}    tls: Disable\n    admin: {secret: a}\n`;
    const { tls, users } = read(text).databases.orders;
    expect([tls, users.app]).toEqual([
      'disable',
      {
        create: true,
        strategy: 'overlap',
        onDrift: 'report',
        checkEvery: 'never',
        retireAfter: '2H',
        schedule: 'rate(7 days)',
      },
    ]);
  });

  it('spells a cron and its time zone as AWS does', () => {
    const { app } = read(user('{schedule: "CRON(0 3 ? * sun *)", timeZone: europe/berlin}')).databases.orders.users;
    expect(app).toEqual({ schedule: 'cron(0 3 ? * SUN *)', timeZone: 'Europe/Berlin' });
  });

  it('keeps text as it was typed', () => {
    const { app } = read(user('{username: 007, rotateWhenChanged: {release: 1.10, frozen: no}}')).databases.orders
      .users;
    expect(app).toEqual({ username: '007', rotateWhenChanged: { release: '1.10', frozen: 'no' } });
  });

  it('takes a user with nothing to say, anchors, JSON, a byte-order mark, CRLF and UTF-16', () => {
    expect(read(user('')).databases.orders.users).toEqual({ app: null });
    expect(
      read(`${user('&common {checkEvery: 2h}')}      other: {<<: *common, username: b}\n`).databases.orders.users.other
        .checkEvery,
    ).toBe('2h');
    const variants = [
      JSON.stringify(parse(HEAD), null, '\t'),
      `\uFEFF${HEAD.replaceAll('\n', '\r\n')}`,
      Buffer.from(`\uFEFF${HEAD}`, 'utf16le'),
    ];
    for (const content of variants) expect(read(content)).toEqual(read(HEAD));
  });

  it("reads tls.ca from the file's own folder", () => {
    const folder = temporaryFolder();
    mkdirSync(join(folder, 'certs'));
    writeFileSync(join(folder, 'certs/ca.pem'), '-----BEGIN CERTIFICATE-----\n');
    expect(read(`${HEAD}    tls: {ca: certs/ca.pem}\n`, folder).databases.orders.tls.ca).toBe(
      '-----BEGIN CERTIFICATE-----\n',
    );
  });

  it.each([
    [
      user('{shedule: manual}'),
      'line 6: databases.orders.users.app.shedule: unknown key "shedule"; did you mean "schedule"?',
    ],
    [
      `${HEAD}    tls:\n      servername: x\n`,
      'line 6: databases.orders.tls.servername: unknown key "servername"; did you mean "serverName"?',
    ],
    [`${HEAD}    tls: require\n`, 'line 5: databases.orders.tls: must be verify-full, disable, or'],
    [`${HEAD}    tls: {ca: absent.pem}\n`, 'line 5: databases.orders.tls.ca: cannot be read'],
    [`${HEAD}    tls: {ca: keyturn.yaml}\n`, 'must hold a certificate in PEM format'],
    [`${HEAD}    port: 70000\n`, 'line 5: databases.orders.port: must be a whole number from 1 to 65535'],
    [`${HEAD}    host: other\n`, 'line 5: Map keys must be unique'],
    [`${HEAD}    dbname:\n`, 'line 5: databases.orders.dbname: is empty'],
    [`${HEAD}    users: {master: {}}\n`, 'line 5: databases.orders.users.master: is reserved'],
    [`${HEAD}    users: [app]\n`, 'line 5: databases.orders.users: must be keys with values'],
    [`${HEAD}---\n${HEAD}`, 'line 5: A second document starts here'],
    [
      `${HEAD}memberships:\n  - {credential: orders/nobody, role: r}\n`,
      'line 6: memberships.0.credential: this file has no user',
    ],
    [
      `${HEAD}memberships:\n  - {database: orders, username: u, role: r}\n`,
      'line 6: memberships.0.database: needs admin',
    ],
    [
      `${HEAD}memberships:\n  - {database: orders, username: u, group: r}\n`,
      'memberships.0.group: is called role here',
    ],
    [`${HEAD}memberships:\n  - {proxmox: pve, username: u, group: g}\n`, 'memberships.0.username: must be NAME@REALM'],
    [`${HEAD}memberships:\n  - {database: orders, username: u, rol: r}\n`, 'did you mean "role"?'],
    [HEAD.replace('postgres', 'oracle'), 'line 3: databases.orders.engine: "oracle" is not an engine'],
    [HEAD.replace('    host: db\n', ''), 'line 2: databases.orders.host: is required'],
    [user('{create: yes}'), 'create: must be true or false'],
    [user('{create: true}'), 'create: needs admin'],
    [user('{schedule: weekly}'), 'schedule: "weekly" is not a schedule'],
    [user('{checkEvery: 1 hour}'), 'checkEvery: must be never, or a duration'],
    [
      'aws: {vpc: {id: vpc-1, subnetIds: [subnet-1], createEndpoints: true}}\ndatabases: {}',
      "needs the subnets' routeTableIds",
    ],
    [`${HEAD}    rds: {cluster: a}\n`, 'line 5: databases.orders.rds: finds the host by itself'],
    [`${HEAD}    master: {mode: manage}\n`, 'master: needs rds'],
    [HEAD.replace('host: db', 'rds: {cluster: a, instance: b}'), 'rds: needs either cluster or instance'],
    [HEAD.replace('host: db', 'rds: {cluster: "arn:aws:rds:us-east-1:1:cluster:a"}'), 'not an ARN'],
    [`${HEAD.replace('host: db', 'rds: {cluster: a}')}    securityGroupIds: [sg-1]\n`, 'needs port'],
    [`${HEAD.replace('host: db', 'rds: {cluster: a}')}    master: {schedule: manual}\n`, 'needs mode: manage'],
    [`${HEAD}store: {type: exec, get: cat}\n`, 'line 5: store.put: is required'],
    [`${HEAD}store: {type: file}\naws: {}\n`, 'line 6: aws: belongs to a deployed stack'],
    [`${HEAD}onEvent: make\n`, 'line 5: onEvent: needs store'],
    [`${HEAD}    admin: {username: a, passwordEnv: B}\n`, 'passwordEnv: needs store'],
    [`${HEAD}x: ${'['.repeat(100_000)}`, 'line 5: nested more deeply than the limit of 64'],
    [`${HEAD}x:\n  ${'- '.repeat(100_000)}a`, 'line 6: nested more deeply'],
    [`${HEAD}#${'x'.repeat(2 ** 20)}`, 'limit of 1 MiB'],
    ['', 'line 1: the file: is empty'],
    [Buffer.from([0x61, 0x3a, 0x20, 0xe4]), 'Save it as UTF-8'],
  ])('names what is wrong, and where: %#', (content, words) => {
    expect(() => read(content)).toThrow(words);
  });

  it('does not repeat a password that was put in it by mistake', () => {
    for (const content of [user('{password: hunter2}'), `${HEAD}    admin: {secret: a, password: hunter2}\n`]) {
      expect(() => read(content)).toThrow(
        expect.objectContaining({ name: 'ConfigError', message: expect.not.stringContaining('hunter2') }),
      );
    }
  });
});

describe('the published JSON Schemas', () => {
  const published = (name) => JSON.parse(readFileSync(`schemas/${name}`, 'utf8'));

  it.each(Object.entries(jsonSchemas()))('%s is what "npm run schemas" writes', (name, schema) => {
    expect(published(name)).toEqual(schema);
  });

  it('take the example configs, and refuse an unknown key', () => {
    const isConfig = new Ajv({ allowUnionTypes: true }).compile(published('config.schema.json'));
    for (const file of ['keyturn.yaml', 'examples/local.yaml'])
      expect(isConfig(parse(readFileSync(file, 'utf8')))).toBe(true);
    expect(isConfig(parse(user('{shedule: manual}')))).toBe(false);
  });
});
