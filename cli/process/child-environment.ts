/** The environment of the command that `keyturn run` starts, and the files that it names. None of them has a password. */
import { createHash } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isConnectedTo } from '../../shared/schema/engines/index.js';
import { messageOf } from '../../shared/schema/errors.js';
import { extraCertificates } from '../../shared/schema/extra-certificates.js';
import type { Context } from '../context.js';
import { environmentWithout, tlsVariablesOf, variablesOf } from '../environment.js';
import { optionFile } from '../render/my-cnf.js';
import { certificatesOf } from '../render/render.js';
import { clientFilesOf, libpqAddress, otherServerName, partsOf, usesTls, type Value } from '../render/source.js';

let folder: string | undefined;

/** The same credential and settings always give the same variables, so that a caller can tell a change by comparing. */
export async function childEnvironment({ backend, output }: Context, value: Value): Promise<NodeJS.ProcessEnv> {
  const { id, database } = value.definition;
  const isPostgres = database.engine === 'postgres';
  const pem = usesTls(value) ? await certificatesOf(value) : undefined;
  const ca = pem && join(folderWith('ca.pem', pem), 'ca.pem');
  const checksName = isPostgres ? libpqAddress(value) !== undefined : otherServerName(value) === undefined;
  if (!checksName) {
    output.warn(
      `warning: ${id}: the command cannot be told of tls.serverName, so it cannot check the server's name. Set ` +
        "consumers.host to the certificate's name.",
    );
  }
  const sslmode = checksName ? 'verify-full' : 'verify-ca';
  return {
    // Where Keyturn uses no TLS, the caller's own settings win.
    ...(!ca && isConnectedTo(database.engine) && tlsVariablesOf({ sslmode: 'disable' }, database.engine)),
    ...environmentWithout(backend.privateVariables),
    ...variablesOf(value.fields, database.engine),
    ...(ca && tlsVariablesOf({ sslmode, sslrootcert: ca, ...clientFilesOf(value) }, database.engine)),
    ...(isPostgres && pem && forPostgres(value, pem)),
    ...(['mysql', 'mariadb'].includes(database.engine) &&
      value.fields.host !== undefined &&
      forMySql(value, ca, checksName)),
  };
}

function forPostgres(value: Value, pem: string): NodeJS.ProcessEnv {
  const { host, hostaddr } = libpqAddress(value) ?? {};
  // Node's `pg` obeys PGSSLMODE and ignores PGSSLROOTCERT, so without this it would refuse the server.
  const trusted = folderWith('ca.pem', [pem, ...extraCertificates()].join('\n'));
  return { NODE_EXTRA_CA_CERTS: join(trusted, 'ca.pem'), ...(hostaddr && { PGHOST: host, PGHOSTADDR: hostaddr }) };
}

/** MySQL's clients have no variable for the user, the database or TLS. They do read `my.cnf` in MYSQL_HOME. */
function forMySql(value: Value, ca: string | undefined, checksName: boolean): NodeJS.ProcessEnv {
  const { host, port, dbname, username: user } = partsOf(value);
  const inherited = [process.env.MYSQL_HOME, process.env.MARIADB_HOME]
    .flatMap((home) => (home ? join(home, 'my.cnf') : []))
    .filter((file) => existsSync(file));
  const lines = [
    ...inherited.map((file) => `!include ${file}`),
    optionFile({ host, port, dbname, user, ca, checksName, ...clientFilesOf(value) }),
  ];
  const home = folderWith('my.cnf', `${lines.join('\n')}\n`);
  return { MYSQL_HOME: home, MARIADB_HOME: home };
}

/** Returns a folder that has this file until Keyturn exits. Anyone may read it, since the command may change its user. */
function folderWith(name: string, content: string): string {
  try {
    if (folder === undefined) {
      const made = (folder = mkdtempSync(join(tmpdir(), 'keyturn-run-')));
      process.once('exit', () => rmSync(made, { recursive: true, force: true }));
      chmodSync(made, 0o755);
    }
    const own = join(folder, createHash('sha256').update(content).digest('hex').slice(0, 16));
    if (existsSync(join(own, name))) return own;
    mkdirSync(own, { recursive: true });
    writeFileSync(join(own, name), content);
    chmodSync(join(own, name), 0o644);
    chmodSync(own, 0o755);
    return own;
  } catch (error) {
    const remedy = 'Set TMPDIR to a folder that can be written.';
    throw new Error(`Cannot write the command's ${name}: ${messageOf(error)}. ${remedy}`, { cause: error });
  }
}
