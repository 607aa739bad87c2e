/**
 * `NAME=value` lines. There is no standard for these, and Node, python-dotenv, Compose, systemd and a shell each have
 * escapes of their own. So this uses no escapes, only the quotes that all of them read alike.
 */
import { isConnectedTo } from '../../shared/schema/engines/index.js';
import { escapeForUri } from '../../shared/secret-format/value.js';
import { tlsVariablesOf, variablesOf } from '../environment.js';
import { cannotHold, clientFilesOf, oneLine, partsOf, refuseServerName, usesTls, type Source } from './source.js';

export async function dotenv(source: Source): Promise<string> {
  const { engine } = source.definition.database;
  refuseServerName('dotenv', source);
  const tls = usesTls(source)
    ? { sslmode: 'verify-full', sslrootcert: await source.caFile('pem'), ...clientFilesOf(source) }
    : PLAIN;
  const variables = isConnectedTo(engine)
    ? {
        ...variablesOf({ ...source.fields, ...partsOf(source), dbname: source.fields.dbname }, engine),
        ...tlsVariablesOf(tls, engine),
      }
    : variablesOf(source.fields, engine);
  // Many applications pass only the URL to their driver. MySQL's drivers have no common names for these settings.
  if (engine === 'postgres' && variables.DATABASE_URL) variables.DATABASE_URL = withTls(variables.DATABASE_URL, tls);
  return Object.entries(variables)
    .map(([name, value]) => `${name}=${quoted(name, oneLine('dotenv', name, value))}`)
    .join('\n');
}

const PLAIN = { sslmode: 'disable' };

/** A URL that has TLS settings of its own keeps them. */
function withTls(url: string, tls: Record<string, string>): string {
  if (/[?&]ssl/i.test(url)) return url;
  const query = Object.entries(tls).map(([name, value]) => `${name}=${escapeForUri(value).replaceAll('%2F', '/')}`);
  return `${url}${url.includes('?') ? '&' : '?'}${query.join('&')}`;
}

function quoted(name: string, value: string): string {
  // `docker run --env-file` takes quotes as part of the value, so they are left out wherever that is safe.
  if (/^[\w@%+=:,./?-]*$/.test(value)) return value;
  // Some readers take a backslash as an escape even here, if another backslash or the closing quote follows it.
  if (!/'|\\(?:\\|$)/.test(value)) return `'${value}'`;
  if (!/["\\$`]/.test(value)) return `"${value}"`;
  const why = 'readers disagree on its mix of quotes, backslashes and "$". Rotate it, or use json or a template';
  throw cannotHold('dotenv', name, why);
}
