import { GetSecretValueCommand, type SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import * as z from 'zod';
import { SECOND } from '../shared/schema/duration.js';
import { describeIssues, port } from '../shared/schema/fields.js';

const TIMEOUT = 5 * SECOND;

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
  readonly secretArn: string;
  readonly versionId: string;
}

/** An error never quotes the value. */
export async function readSecret(
  client: SecretsManagerClient,
  secretId: string,
  stage: 'AWSCURRENT' | 'AWSPENDING',
): Promise<DatabaseCredential> {
  const command = new GetSecretValueCommand({ SecretId: secretId, VersionStage: stage });
  const {
    ARN = '',
    VersionId = '',
    SecretString = '',
  } = await client.send(command, { abortSignal: AbortSignal.timeout(TIMEOUT) });
  let json: unknown;
  try {
    json = JSON.parse(SecretString);
  } catch {
    throw new Error(`Secret ${secretId} is not JSON. It needs "username" and "password".`);
  }
  const { data, error } = valueSchema.safeParse(json);
  if (error) throw new Error(`Secret ${secretId} does not hold a credential: ${describeIssues(error)}.`);
  const place = { host: data.host ?? undefined, port: data.port ?? undefined, dbname: data.dbname ?? undefined };
  const credential = { username: data.username, ...place, secretArn: ARN, versionId: VersionId };
  // Not enumerable, so that logging a credential, a cache or a pool does not print it.
  return Object.defineProperty(credential, 'password', { value: data.password }) as DatabaseCredential;
}
