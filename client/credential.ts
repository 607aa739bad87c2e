/** A credential, where one comes from, and how it is read out of a secret's JSON. */
import * as z from 'zod';
import { describeIssues, port } from '../shared/schema/fields.js';
import { splitHost } from '../shared/schema/host.js';
import { fieldOf } from '../shared/schema/secret-keys.js';

const text = z.union([z.string().min(1), z.number().transform(String)], { error: 'must be text' });
const valueSchema = z.object({
  username: text,
  password: text,
  host: text.nullish().catch(undefined),
  port: port.nullish(),
  dbname: text.nullish().catch(undefined),
});

export interface DatabaseCredential {
  readonly username: string;
  readonly password: string;
  readonly host: string | undefined;
  readonly port: number | undefined;
  readonly dbname: string | undefined;
  /**
   * Only a `dotenv` file says this: `false` for no TLS, or else the CAs to trust and any client certificate with its
   * key, as PEM.
   */
  readonly tls?: false | { readonly ca: string; readonly cert?: string; readonly key?: string };
  /** Empty for a file. */
  readonly secretArn: string;
  /** For a file, a number that grows whenever the cache finds it changed. */
  readonly versionId: string;
}

export interface SecretKeys {
  readonly username?: string;
  readonly password?: string;
}

export type Stage = 'AWSCURRENT' | 'AWSPENDING' | 'AWSPREVIOUS';

/** A secret or a file. */
export interface CredentialSource {
  /** Throws if there is no such version. An error never quotes a value. */
  read(stage: Stage): Promise<DatabaseCredential>;
  /** The pauses, in ms, before each read that looks for a new version which should be there by now. */
  readonly rereadPauses: readonly number[];
  readonly defaultMaxAge: number;
}

/** A failure that is not Secrets Manager's, so that reading again at once does no harm. */
export class UnusableValue extends Error {}

/** `name` is what messages call the secret or the file. */
export function parseJson(name: string, json: string): Record<string, unknown> {
  try {
    return Object(JSON.parse(json)) as Record<string, unknown>;
  } catch {
    throw new UnusableValue(`${name} is not JSON. It needs "username" and "password".`);
  }
}

export function credentialIn(
  name: string,
  fields: Record<string, unknown>,
  { username = 'username', password = 'password' }: SecretKeys = {},
  { tls, ...version }: Pick<DatabaseCredential, 'secretArn' | 'versionId' | 'tls'>,
): DatabaseCredential {
  const keys = Object.entries({ username, password, host: 'host', port: 'port', dbname: 'dbname' });
  const { data, error } = valueSchema.safeParse(
    Object.fromEntries(keys.map(([standard, key]) => [standard, fieldOf(fields, key)])),
  );
  if (error) {
    const hasNoLogin = error.issues.some(({ path }) => path[0] !== 'port');
    const remedy = ` The login is read from "${username}" and "${password}". If it is under other keys, give secretKeys.`;
    throw new UnusableValue(`${name} does not hold a credential: ${describeIssues(error)}.${hasNoLogin ? remedy : ''}`);
  }
  const address = data.host ? splitHost(data.host) : undefined;
  const place = {
    host: address?.host,
    port: address?.port ?? data.port ?? undefined,
    dbname: data.dbname ?? undefined,
  };
  // The password is not enumerable, so that logging a credential, a cache or a pool does not print it.
  const hidden = { password: { value: data.password }, tls: { value: tls } };
  return Object.defineProperties({ username: data.username, ...place, ...version }, hidden) as DatabaseCredential;
}
