import { createPrivateKey, X509Certificate } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, it } from 'vitest';
import { stringify } from 'yaml';
import { definitionsOf } from '../../cli/local/definitions.js';
import { Tls } from '../../infra/options/tls.js';
import { clientCertificateOf } from '../../shared/schema/client-certificate.js';
import { readConfig } from '../../shared/schema/config-file.js';
import { temporaryFolder } from '../support/temporary-folder.js';
import { issue } from './issue.js';

const FILES = { cert: 'c.pem', key: 'k.pem' };
const secretLineOf = ({ key }) => key.split('\n')[2];

function read(contents, { tls = FILES, top = { store: { type: 'file' } }, database } = {}) {
  const folder = temporaryFolder();
  for (const [part, content] of Object.entries(contents)) writeFileSync(join(folder, FILES[part]), content);
  const orders = { engine: 'postgres', host: 'db', tls, users: { app: {} }, ...database };
  writeFileSync(join(folder, 'keyturn.yaml'), stringify({ databases: { orders }, ...top }));
  return definitionsOf(readConfig(join(folder, 'keyturn.yaml')), 'keyturn.yaml').get('orders/app');
}

describe('tls.cert and tls.key', () => {
  it('leave a definition as it is stored without them, and do not show when it is printed', () => {
    const pair = issue();
    const definition = read(pair);
    expect(clientCertificateOf(definition.database.tls).pem().key).toBe(pair.key);
    expect(JSON.stringify(definition)).toBe(JSON.stringify(read({}, { tls: 'verify-full' })));
    expect(inspect(definition, { depth: null, showHidden: true })).not.toContain(secretLineOf(pair));
  });

  it('take one file that holds both, with CRLF and a byte-order mark', () => {
    const { cert, key } = issue();
    const both = `\uFEFF${key}${cert}`.replaceAll('\n', '\r\n');
    const { database } = read({ cert: both }, { tls: { cert: FILES.cert, key: FILES.cert } });
    expect(clientCertificateOf(database.tls).pem().cert).toBe(cert.trim());
  });

  it('name what is wrong, and never quote the key', () => {
    const [pair, other] = [issue(), issue()];
    const locked = (type) =>
      createPrivateKey(pair.key).export({ type, format: 'pem', cipher: 'aes-128-cbc', passphrase: 'secret' });
    const custom = { engine: 'custom', program: 'true' };
    const attached = { databases: {}, secrets: { app: { secret: 'app', tls: FILES } } };
    const cases = [
      [pair, 'tls.cert: needs key too', { tls: { cert: FILES.cert } }],
      [pair, 'tls.key: needs cert too', { tls: { key: FILES.key } }],
      [{ cert: pair.cert }, 'line 7: databases.orders.tls.key: the file does not exist'],
      [{ ...pair, cert: pair.cert.repeat(200) }, 'tls.cert: the file is over 65536 bytes'],
      [{ cert: pair.key, key: pair.cert }, 'cert and key seem to be swapped'],
      [{ ...pair, key: pair.cert }, 'tls.key: the file must hold a private key'],
      [{ ...pair, key: other.key }, 'tls.key: the file does not match the certificate'],
      [{ ...pair, key: locked('pkcs8') }, 'tls.key: the file has a passphrase'],
      [{ ...pair, key: locked('sec1') }, 'tls.key: the file has a passphrase'],
      [{ ...pair, key: pair.key.replace(/\n.{10}/, '\n') }, 'tls.key: the file is damaged'],
      [{ ...pair, cert: pair.cert + other.cert.replace(/\n.{12}/, '\n') }, 'tls.cert: the file is damaged'],
      [{ ...pair, cert: new X509Certificate(pair.cert).raw }, 'tls.cert: the file is not PEM text'],
      [pair, 'tls.key: must be the path of a PEM file', { tls: { ...FILES, key: pair.key } }],
      [pair, 'databases.orders.tls.key: needs store; a deployed stack cannot', { top: {} }],
      [pair, 'secrets.app.tls.key: needs store; a deployed stack cannot', { top: attached }],
      [pair, 'tls: cannot be used with a custom target', { database: custom }],
    ];
    for (const [contents, message, options] of cases) {
      expect(() => read(contents, options)).toThrow(message);
      expect(() => read(contents, options)).not.toThrow(secretLineOf(pair));
    }
  });

  it('are refused by the constructs', () => {
    expect(() => Tls.verifyFull(issue())).toThrow('its private key would land in the template');
  });
});
