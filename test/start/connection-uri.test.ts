import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { configText } from '../../cli/init/config-text.js';
import { readConnectionUri } from '../../cli/init/connection-uri.js';
import { setupOf } from '../../cli/init/setup.js';
import { temporaryFolder } from '../support/temporary-folder.js';

const setup = (uri, flags) => setupOf({ local: true, uri, ...flags }, 'keyturn.yaml');

describe('the URI of init', () => {
  it.each([
    [
      'postgresql://a%40b:x@[::1]:5433/my%20db',
      { engine: 'postgres', username: 'a@b', host: '::1', port: 5433, dbname: 'my db' },
    ],
    ['postgresql+psycopg://db', { engine: 'postgres', host: 'db', port: undefined, dbname: undefined }],
    ['postgres:///?host=db&port=1&user=u&dbname=d', { host: 'db', port: 1, username: 'u', dbname: 'd' }],
    ['jdbc:mysql://db/shop?user=u&password=x', { engine: 'mysql', username: 'u', hasPassword: true }],
    ['mariadb+pymysql://u@db/shop', { engine: 'mariadb', hasPassword: false }],
    ['rediss://:x@cache/2', { engine: 'valkey', username: undefined, dbname: '2', tls: 'on' }],
    [
      'mongodb://u@one:27018,two/shop?replicaSet=rs',
      { engine: 'mongodb', host: 'one', port: 27018, authSource: 'shop' },
    ],
    ['mongodb://u@one/shop?authSource=admin', { authSource: 'admin' }],
  ])('%s is read', (uri, parts) => {
    expect(readConnectionUri(uri)).toMatchObject(parts);
  });

  it.each([
    ['postgres://u:12/hunter2@db/d', 'must look like'],
    ['postgres://u:12?hunter2@db/d', 'must look like'],
    ['postgres://u:12#hunter2@db/d', 'must look like'],
    ['postgres://u:hunter2', "URI's port"],
    ['postgres://db/d;password=hunter2', 'must look like'],
    ['postgres://db/d?user=u;password=hunter2', "URI's user"],
    ['postgres://db/d?sslmode=hunter2', 'sslmode'],
    ['postgres://db/d?sslrootcert=hunter2', 'CA file must name a file that can be read'],
    ['postgres://u%ff:hunter2@db/d', '%25'],
    ['postgres://u%0A:hunter2@db/d', 'line break'],
    ['postgres://u:hunter2@one,two/d', 'only the writer'],
    ['postgres://u:hunter2@/d', 'no host'],
    ['host=db password=hunter2', 'must look like'],
    ['sqlserver://u:hunter2@db', 'docs/custom.md'],
    ['mongodb+srv://u:hunter2@db', 'SRV'],
    ['rediss://u:hunter2@db?ssl=false', 'both asks for TLS and turns it off'],
  ])('%s is refused, and the error does not repeat it', (uri, cause) => {
    expect(() => setup(uri)).toThrow(cause);
    expect(() => setup(uri)).toThrow(expect.objectContaining({ message: expect.not.stringContaining('hunter2') }));
  });

  it.each([
    ['postgres://db', {}, 'verified', undefined],
    ['postgres://db?sslmode=verify-full&sslrootcert=system', {}, 'verified', undefined],
    ['postgres://db?sslmode=prefer', {}, 'verified', 'stricter'],
    ['mysql://db?ssl-mode=VERIFY_CA', {}, 'verified', 'stricter'],
    ['postgres://db?sslcert=me.pem', {}, 'verified', 'Name it in tls.cert and tls.key'],
    ['postgres://db?sslcert=me.pem', { local: false }, 'verified', 'A stack cannot present'],
    ['mongodb://db', {}, 'verified', undefined],
    ['redis://db?tls=true', {}, 'verified', undefined],
    ['postgres://db?sslmode=disable', { tls: 'verify-full' }, 'verified', undefined],
    ['postgres://db?sslmode=disable', {}, 'disable', 'TLS is off'],
    ['redis://db', {}, 'disable', 'TLS is off'],
    ['postgres://db?sslmode=verify-full', { tls: 'disable' }, 'disable', 'TLS is off'],
  ])('%s with %j has TLS %s, and says so if that needs saying', (uri, flags, mode, warning) => {
    const { tls, warnings } = setup(uri, flags);
    expect(tls === 'disable' ? tls : 'verified').toBe(mode);
    expect(warnings).toEqual(warning ? [expect.stringContaining(warning)] : []);
  });

  it('names a CA file in sslrootcert', () => {
    const ca = join(temporaryFolder(), 'my ca.pem');
    writeFileSync(ca, rootCertificates[0]);
    expect(setup(`postgres://db?sslrootcert=${encodeURIComponent(ca)}`).tls).toEqual({ ca });
  });
});

describe('the config of init', () => {
  it.each(['null', 'no', '007', '~', 'a: b # c', '*x', `it's "so" \\n`, '__proto__', 'master', 'süß名前'])(
    'keeps the name %s as text',
    (name) => {
      const { text } = configText(setup(`postgres://db/${encodeURIComponent(name)}`, { user: name }));
      const [database] = Object.values(parse(text, { version: '1.1' }).databases);
      expect(database.dbname).toBe(name);
      expect(Object.values(database.users)).toMatchObject([{ username: name, onUnknownPassword: 'fail' }]);
    },
  );

  it('escapes a name that looks like a variable', () => {
    expect(configText(setup('postgres://db', { user: '${env:HOME}' })).text).toContain('username: "$${env:HOME}"');
  });

  it("is refused if it breaks one of the engine's rules", () => {
    expect(() => configText(setup('mysql://db', { user: 'x'.repeat(33) }))).toThrow('32');
    expect(() => configText(setup('rediss://db/orders'))).toThrow('must be the number of a database');
  });
});
