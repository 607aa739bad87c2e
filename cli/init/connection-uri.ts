/**
 * Reads the connection URI that `keyturn init` is given. A URI that could be read in two ways is refused, because a wrong
 * guess would put a part of the password in the config. For the same reason, no error repeats any part of the URI.
 */
import type * as z from 'zod';
import { ENGINES, factsOf, isConnectedTo, type Engine } from '../../shared/schema/engines/index.js';
import * as field from '../../shared/schema/fields.js';
import { splitHost } from '../../shared/schema/host.js';
import { UsageError } from '../exit.js';
import { textProblem } from './answers.js';

export interface ConnectionUri {
  readonly engine: Engine;
  readonly host: string;
  readonly port: number | undefined;
  readonly dbname: string | undefined;
  readonly username: string | undefined;
  readonly authSource: string | undefined;
  /** The password itself is not kept. */
  readonly hasPassword: boolean;
  /** `unverified` asks for TLS that is optional, or that does not check the server's name. */
  readonly tls: TlsWish | undefined;
  readonly caFile: string | undefined;
  readonly hasClientCertificate: boolean;
}

type TlsWish = 'off' | 'on' | 'unverified';

/** Parameters are compared in lower case, without "-" and "_". So are these values. */
const TLS_PARAMETERS = ['sslmode', 'ssl', 'tls', 'usessl'];
const TLS_WISHES: Record<TlsWish, string[]> = {
  off: ['disable', 'disabled', 'false', '0'],
  on: ['verifyfull', 'verifyidentity', 'true', '1'],
  unverified: ['allow', 'prefer', 'preferred', 'require', 'required', 'verifyca', 'noverify', 'trust', 'skipverify'],
};
const CA_PARAMETERS = ['sslrootcert', 'sslca', 'tlscafile', 'sslcacerts', 'serversslcert'];
const CLIENT_CERTIFICATE_PARAMETERS = ['sslcert', 'sslkey', 'tlscertificatekeyfile', 'sslcertfile'];

const SHAPE = /^(?:jdbc:)?([a-z][\w+.-]*):\/\/(?:([^/?#]*)@)?([^/?#@]*)(?:\/([^?#@;&=]*))?(?:\?([^#@]*))?$/i;

export function readConnectionUri(text: string): ConnectionUri {
  const [, spelling, login = '', hosts = '', path, query = ''] = SHAPE.exec(text.trim()) ?? [];
  if (spelling === undefined)
    throw new UsageError(
      'The URI must look like postgres://USER@HOST:PORT/DATABASE. Leave the password out, and percent-escape any of ' +
        '/ ? # @ ; & = in a name or a value.',
    );
  const scheme = spelling.toLowerCase();
  const engine = engineOf(scheme);
  const parameters = query.split('&').map((pair) => {
    const [name = '', ...value] = pair.split('=');
    return { name: plain(name), raw: value.join('=') };
  });
  const all = (...names: string[]) => parameters.filter(({ name }) => names.includes(name)).map(({ raw }) => raw);
  const parameter = (...names: string[]) => all(...names).at(-1);

  // Keyturn finds a replica set's primary from any member. Elsewhere, the first host of a list may be a standby.
  if (hosts.includes(',') && engine !== 'mongodb')
    throw new UsageError('The URI has several hosts. Give only the writer.');
  const [, first = '', firstPort] = /^(\[.*\]|[^:]*)(?::(.*))?$/s.exec(hosts.split(',')[0] ?? '') ?? [];
  const host = part('host', parameter('host') ?? splitHost(first).host, field.host);
  if (host === undefined) throw new UsageError('The URI has no host. Keyturn connects over TCP, not through a socket.');
  const port = part('port', parameter('port') ?? firstPort, field.port);
  const dbname = part('database', parameter('dbname') ?? path, field.sqlName);
  const caFile = decode(parameter(...CA_PARAMETERS) ?? '');
  return {
    engine,
    host,
    port: port === undefined ? undefined : Number(port),
    dbname,
    username: part('user', parameter('user', 'username') ?? login.split(':')[0], field.sqlName),
    // MongoDB's drivers look for the user in the URI's database, unless authSource names another.
    authSource:
      engine === 'mongodb' ? (part('authSource', parameter('authsource'), field.sqlName) ?? dbname) : undefined,
    hasPassword: /:./s.test(login) || all('password', 'pwd').length > 0,
    tls: tlsOf(scheme, all(...TLS_PARAMETERS), caFile !== ''),
    // To PostgreSQL's clients, "system" means the public roots, which Keyturn trusts by default.
    caFile: caFile === '' || caFile === 'system' ? undefined : caFile,
    hasClientCertificate: all(...CLIENT_CERTIFICATE_PARAMETERS).length > 0,
  };
}

function engineOf(scheme: string): Engine {
  if (scheme.endsWith('+srv'))
    throw new UsageError("Keyturn does not look up SRV records. Give one member's host, as in mongodb://HOST:27017.");
  // What follows a "+" names a driver, as in mariadb+pymysql.
  const [name = ''] = scheme.split('+');
  const engine = ENGINES.filter(isConnectedTo).find((each) => factsOf(each).driverSchemes.test(name));
  if (engine) return engine;
  throw new UsageError(
    "The URI's scheme must be postgres, mysql, mariadb, redis, rediss, valkey, valkeys or mongodb. " +
      'For any other system, see docs/custom.md in the package.',
  );
}

function tlsOf(scheme: string, values: string[], hasCa: boolean): TlsWish | undefined {
  const wishes = values.map((value) => {
    const wish = (['off', 'on', 'unverified'] as const).find((each) => TLS_WISHES[each].includes(plain(value)));
    if (wish) return wish;
    throw new UsageError("The URI's sslmode, ssl or tls is not understood. Remove it, and use --tls or --ca-file.");
  });
  if (/^(redis|valkey)s$/.test(scheme)) wishes.push('on');
  if (wishes.includes('off') && (hasCa || wishes.some((wish) => wish !== 'off')))
    throw new UsageError('The URI both asks for TLS and turns it off. Remove one of the two.');
  // These two schemes mean a port without TLS.
  return wishes[0] ?? (/^(redis|valkey)$/.test(scheme) && !hasCa ? 'off' : undefined);
}

function part(name: string, raw: string | undefined, rule: z.ZodType): string | undefined {
  if (!raw) return undefined;
  const value = decode(raw);
  const problem = textProblem(value, rule);
  if (problem) throw new UsageError(`The URI's ${name} ${problem}.`);
  return value;
}

function decode(raw: string): string {
  try {
    return decodeURIComponent(raw);
  } catch {
    throw new UsageError('The URI has a "%" that does not start an escape of UTF-8 text. Write "%" itself as %25.');
  }
}

function plain(word: string): string {
  return word.toLowerCase().replace(/[-_]/g, '');
}
