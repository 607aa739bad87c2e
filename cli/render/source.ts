/** What a format is given. */
import { isIP } from 'node:net';
import { clientCertificateOf } from '../../shared/schema/client-certificate.js';
import type { Definition } from '../../shared/schema/definition.js';
import { isConnectedTo } from '../../shared/schema/engines/index.js';
import { hostKey } from '../../shared/schema/host.js';
import type { Login } from '../../shared/schema/login.js';
import { replaceSteering } from '../../shared/schema/outside-text.js';
import { textOf, type SecretFields } from '../../shared/secret-format/value.js';

/** One version of a credential. */
export interface Value {
  /** The secret as it is stored. */
  readonly text: string;
  /** The secret's fields, completed with the standard keys that an adopted or RDS-managed secret may lack. */
  readonly fields: SecretFields;
  readonly definition: Definition;
  /** Reads the login that is in its grace period, if there is one. */
  previous(): Promise<Login | undefined>;
}

export interface Source extends Value {
  /** Asks for a file with the CAs to trust, and returns its path. `jks` is a key store for Java. */
  caFile(kind: 'pem' | 'jks'): Promise<string>;
}

/** A value that a format cannot hold, or a template that is wrong. The message never quotes a value. */
export class RenderError extends Error {}

export function cannotHold(format: string, what: string, why: string): RenderError {
  return new RenderError(`The format ${format} cannot hold this ${what}: ${why}.`);
}

/** The standard keys as text. `dbname` is empty if the secret names no database. */
export function partsOf({ fields, definition }: Value) {
  const text = (key: string) => textOf(fields[key]) ?? '';
  if (!text('host')) throw new RenderError(`${definition.id} has not been applied yet, so its address is not known.`);
  return {
    host: text('host'),
    port: text('port'),
    dbname: text('dbname'),
    username: text('username'),
    password: text('password'),
  };
}

/** The current login, and the one in its grace period if that has another user name. */
export async function loginsOf(value: Value): Promise<Login[]> {
  const [current, previous] = [partsOf(value), await value.previous()];
  return previous && previous.username !== current.username ? [current, previous] : [current];
}

export function hasControlCharacter(text: string): boolean {
  return replaceSteering(text, (char) => (char === '\t' ? char : '')) !== text;
}

/** Returns the text, for a format that has no escapes for control characters. A line break would start a new setting. */
export function oneLine(format: string, what: string, text: string): string {
  if (hasControlCharacter(text)) throw cannotHold(format, what, 'it has a line break or another control character');
  return text;
}

export function usesTls({ definition }: Value): boolean {
  return isConnectedTo(definition.database.engine) && definition.database.tls.mode !== 'disable';
}

/** The paths of the client certificate and its key, under libpq's names for them. The key itself is never copied. */
export function clientFilesOf({ definition }: Value): { sslcert: string; sslkey: string } | undefined {
  const files = clientCertificateOf(definition.database.tls)?.files;
  return files && { sslcert: files.cert, sslkey: files.key };
}

/**
 * The name in the server's certificate, if that is not the host to which consumers connect. `serverName` describes the
 * declared host only, so it does not apply where the secret names a proxy or a reader.
 */
export function otherServerName({ definition: { database }, fields }: Value): string | undefined {
  const [{ serverName }, host] = [database.tls, hostKey(textOf(fields.host) ?? '')];
  const isDeclaredHost = database.host === undefined ? !database.consumers : hostKey(database.host) === host;
  return serverName && isDeclaredHost && hostKey(serverName) !== host ? serverName : undefined;
}

/** libpq can check another name than the one that it connects to, but only if it is given the server's IP address. */
export function libpqAddress(value: Value): { host: string; hostaddr?: string } | undefined {
  const [name, host] = [otherServerName(value), textOf(value.fields.host) ?? ''];
  if (name === undefined) return { host };
  return isIP(host) ? { host: name, hostaddr: host } : undefined;
}

export function serverNameError(format: string): RenderError {
  const why = "its reader checks the certificate against the host. Set consumers.host to the certificate's name";
  return cannotHold(format, 'tls.serverName', `${why}, or use a template`);
}

export function refuseServerName(format: string, value: Value): void {
  if (otherServerName(value) !== undefined) throw serverNameError(format);
}
