/** A file that `deliver` or `keyturn watch` keeps current, in the format `json` or `dotenv`. */
import { readFile } from 'node:fs/promises';
import { parseEnv } from 'node:util';
import { parseKeyPair, type KeyPair } from '../shared/schema/client-certificate.js';
import { SECOND } from '../shared/schema/duration.js';
import { messageOf } from '../shared/schema/errors.js';
import { decodeText } from '../shared/schema/text.js';
import {
  credentialIn,
  parseJson,
  UnusableValue,
  type CredentialSource,
  type DatabaseCredential,
  type SecretKeys,
} from './credential.js';

export function fileSource(file: string, keys?: SecretKeys): CredentialSource {
  const name = `The file ${file}`;
  let [current, previous]: (DatabaseCredential | undefined)[] = [];

  async function readCurrent(): Promise<DatabaseCredential> {
    const text = await readText(file);
    const version = { secretArn: '', versionId: String(Number(current?.versionId ?? 0) + 1) };
    const found = text.trimStart().startsWith('{')
      ? credentialIn(name, parseJson(name, text), keys, version)
      : await fromDotenv(name, text, version);
    if (current && contentOf(found) === contentOf(current)) return current;
    [current, previous] = [found, current];
    return found;
  }

  return {
    // With `in-place`, the file is written a moment after the database has the new password.
    rereadPauses: [0, 50, 100, 200, 400, 800],
    defaultMaxAge: SECOND,
    read(stage) {
      if (stage === 'AWSCURRENT') return readCurrent();
      if (stage === 'AWSPREVIOUS' && previous) return Promise.resolve(previous);
      return Promise.reject(new UnusableValue(`${name} has no such version.`));
    },
  };
}

async function fromDotenv(name: string, text: string, version: { secretArn: string; versionId: string }) {
  // Node 20 loses the variable that follows a line of spaces.
  const variables = parseEnv(text.replace(/^[ \t]+/gm, '')) as Record<string, string | undefined>;
  const { DB_USERNAME: username, DB_PASSWORD: password, DB_HOST: host, DB_PORT: port, DB_NAME: dbname } = variables;
  if (!username || !password)
    throw new UnusableValue(`${name} is not JSON, and lacks DB_USERNAME or DB_PASSWORD. Deliver it as json or dotenv.`);
  const { DB_SSLMODE: mode, DB_SSLROOTCERT: caFile } = variables;
  const tls =
    mode === 'disable' ? false : caFile ? { ca: await readText(caFile), ...(await readKeyPair(variables)) } : undefined;
  return credentialIn(name, { username, password, host, port, dbname }, undefined, { ...version, tls });
}

/** The two files are renewed one after the other. Until they match again, the cache goes on with the pair that it has. */
async function readKeyPair({ DB_SSLCERT: cert, DB_SSLKEY: key }: NodeJS.Dict<string>): Promise<KeyPair | undefined> {
  if (!cert || !key) return undefined;
  const parsed = parseKeyPair({ cert: await readText(cert), key: await readText(key) });
  if ('problem' in parsed) throw new UnusableValue(`${{ cert, key }[parsed.part]} ${parsed.problem}.`);
  return parsed.pair;
}

async function readText(file: string): Promise<string> {
  const bytes = await readFile(file).catch((error: unknown) => {
    throw new UnusableValue(`Cannot read ${file}: ${messageOf(error)}.`, { cause: error });
  });
  const decoded = decodeText(bytes);
  if ('problem' in decoded) throw new UnusableValue(`${file}, ${decoded.problem}`);
  return decoded.text;
}

function contentOf({ username, password, host, port, dbname, tls }: DatabaseCredential): string {
  return JSON.stringify([username, password, host, port, dbname, tls]);
}
