import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { project } from '../support/cli.js';
import { temporaryFolder } from '../support/temporary-folder.js';

const NEW_KEY = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:prime256v1', '-nodes'];

/**
 * Makes a certificate and its key. `issuer` is another such pair, and without one the certificate signs itself. With
 * `days: -1` it has expired.
 */
export function issue(issuer, subject = '/CN=keyturn', { days = 1, extensions = 'basicConstraints=CA:FALSE' } = {}) {
  const folder = temporaryFolder();
  const openssl = (...words) => execFileSync('openssl', words, { cwd: folder, stdio: 'pipe' });
  for (const [name, text] of Object.entries({ extensions, 'ca.pem': issuer?.cert, 'ca.key': issuer?.key }))
    writeFileSync(join(folder, name), text ?? '');
  openssl('req', ...NEW_KEY, '-utf8', '-subj', subject, '-keyout', 'key', '-out', 'request');
  const signer = issuer ? ['-CA', 'ca.pem', '-CAkey', 'ca.key', '-CAcreateserial'] : ['-signkey', 'key'];
  openssl('x509', '-req', '-in', 'request', ...signer, '-days', String(days), '-extfile', 'extensions', '-out', 'cert');
  return { cert: readFileSync(join(folder, 'cert'), 'utf8'), key: readFileSync(join(folder, 'key'), 'utf8') };
}

export const AS_CA = { extensions: 'basicConstraints=critical,CA:TRUE' };

export const caOf = ({ db }) => ({ cert: db.ca, key: db.process.read('ca.key') });

/** A project whose database has a client certificate. `present` replaces that, or takes it away. */
export function certifiedProject(server, options, pair = issue(caOf(server))) {
  const app = project(server, options);
  function present(next) {
    app.orders.tls = { ca: 'ca.pem', ...(next && { cert: 'client.pem', key: 'client.key' }) };
    writeFileSync(app.path('client.pem'), next?.cert ?? '');
    writeFileSync(app.path('client.key'), next?.key ?? '', { mode: 0o600 });
    app.save();
  }
  present(pair);
  return { ...app, pair, present };
}
