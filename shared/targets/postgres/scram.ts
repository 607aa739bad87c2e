/** The arithmetic of SCRAM (RFC 5802), for setting a password and for logging in. */
import { createHash, createHmac, pbkdf2, randomBytes } from 'node:crypto';
import { promisify } from 'node:util';
import driverCrypto from 'pg/lib/crypto/utils.js';

/** PostgreSQL's own default. */
const ITERATIONS = 4096;
/** Enough for the admins and the new passwords of all the jobs that a process runs at once. */
const MOST_REMEMBERED = 64;

const remembered = new Map<string, Promise<Buffer>>();

/** What the server stores for a password (RFC 5803), computed here so that the server never sees the password. */
export async function scramVerifier(password: string): Promise<string> {
  const salt = randomBytes(16);
  const salted = await saltedPassword(password.normalize('NFKC'), salt, ITERATIONS);
  const stored = sha256(hmac(salted, 'Client Key')).toString('base64');
  return `SCRAM-SHA-256$${ITERATIONS}:${salt.toString('base64')}$${stored}:${hmac(salted, 'Server Key').toString('base64')}`;
}

/**
 * Makes `pg` log in with the functions below. Its own use Web Crypto, which takes ten trips to another thread for one
 * login, and derives the same key anew each time. Keyturn's bundles have their own copy of `pg`, so no other code is affected.
 */
export function speedUpLogins(): void {
  Object.assign(driverCrypto, { deriveKey: saltedPassword, hmacSha256: hmac, sha256 });
}

/**
 * The step that is slow on purpose. Its result depends on these three values alone, so it is remembered, as the RFC allows. The
 * server names the salt and checks the proof at every login, so a password that has changed is still refused.
 */
function saltedPassword(password: string, salt: Buffer, iterations: number): Promise<Buffer> {
  const key = `${salt.toString('base64')} ${iterations} ${password}`;
  const salted = remembered.get(key) ?? promisify(pbkdf2)(password, salt, iterations, 32, 'sha256');
  remembered.delete(key);
  remembered.set(key, salted);
  const [oldest = ''] = remembered.keys();
  if (remembered.size > MOST_REMEMBERED) remembered.delete(oldest);
  return salted;
}

function hmac(key: Buffer, text: string): Buffer {
  return createHmac('sha256', key).update(text).digest();
}

function sha256(data: Buffer): Buffer {
  return createHash('sha256').update(data).digest();
}
