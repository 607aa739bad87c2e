/** The files that libpq and PgBouncer read. */
import {
  cannotHold,
  clientFilesOf,
  libpqAddress,
  loginsOf,
  oneLine,
  partsOf,
  serverNameError,
  usesTls,
  type Source,
} from './source.js';

/** libpq reads a service file's lines into 1,024 bytes, and PgBouncer 1.18 keeps a password in 996. */
const LONGEST_SERVICE_LINE = 1021;
const LONGEST_PGBOUNCER_PASSWORD = 995;

/** libpq looks a password up by user name, so a program that still has the old name needs the old line. */
export async function pgpass(source: Source): Promise<string> {
  const { host, port, dbname } = partsOf(source);
  // A field that is just "*" would match anything.
  const escape = ([what, text]: [string, string]) => oneLine('pgpass', what, text).replace(/[\\:]|^\*$/g, '\\$&');
  const lines = (await loginsOf(source)).map(({ username, password }) =>
    Object.entries({ host, port, dbname, username, password }).map(escape).join(':'),
  );
  return lines.join('\n');
}

/** A service file has neither quotes nor escapes: a value is the rest of its line, without the spaces at the end. */
export async function pgService(source: Source): Promise<string> {
  const { port, dbname, username: user, password } = partsOf(source);
  const address = libpqAddress(source);
  if (!address) throw serverNameError('pg-service');
  const tls = usesTls(source) && { sslmode: 'verify-full', sslrootcert: await source.caFile('pem') };
  const settings = { ...address, port, dbname, user, password, sslmode: 'disable', ...tls, ...clientFilesOf(source) };
  const lines = Object.entries(settings).map(([name, value]) => {
    const line = `${name}=${oneLine('pg-service', name, value)}`;
    if (/[ \t]$/.test(value)) throw cannotHold('pg-service', name, 'libpq drops the space at its end');
    if (Buffer.byteLength(line) > LONGEST_SERVICE_LINE)
      throw cannotHold('pg-service', name, 'it is too long for libpq');
    return line;
  });
  return [`[${source.definition.id.replace(/.*\//, '')}]`, ...lines].join('\n');
}

/** PgBouncer's `auth_file`. It must admit the old login too, until that is retired. */
export async function pgbouncer(source: Source): Promise<string> {
  const quoted = (what: string, text: string) => `"${oneLine('pgbouncer', what, text).replaceAll('"', '""')}"`;
  const lines = (await loginsOf(source)).map(({ username, password }) => {
    if (/^(?:md5[0-9a-f]{32}$|SCRAM-SHA-256\$)/.test(password))
      throw cannotHold('pgbouncer', 'password', 'PgBouncer would take it for a hash');
    if (Buffer.byteLength(password) > LONGEST_PGBOUNCER_PASSWORD)
      throw cannotHold('pgbouncer', 'password', 'it is too long for PgBouncer');
    return `${quoted('username', username)} ${quoted('password', password)}`;
  });
  return lines.join('\n');
}
