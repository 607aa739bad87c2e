// Runs "keyturn get" for the external data source, and encrypts what it prints so that rsadecrypt() can read it.
import { spawnSync } from 'node:child_process';
import { constants, generateKeyPairSync, publicEncrypt } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';

const [keyFile = '', where = '', credential = ''] = process.argv.slice(2);

const { status, stdout, error } = spawnSync('keyturn', [where, 'get', '--format', 'terraform', '--', credential], {
  stdio: ['ignore', 'pipe', 'inherit'],
});
if (error) console.error(`Cannot run keyturn, which must be on the PATH: ${error.message}`);
if (status !== 0) process.exit(status ?? 1);

if (!existsSync(keyFile)) createKey();
const key = { key: readFileSync(keyFile), padding: constants.RSA_PKCS1_PADDING };
// A key of 2,048 bits encrypts at most 245 bytes at a time.
const parts = stdout.toString('base64').match(/.{1,245}/g) ?? [];
const sealed = parts.map((part) => publicEncrypt(key, Buffer.from(part)).toString('base64'));
console.log(JSON.stringify({ parts: sealed.join(' '), key_file: keyFile }));

/** Several copies of the module may run at once. A link fails if its name is taken, so they all use the first key. */
function createKey() {
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const draft = `${keyFile}.${process.pid}`;
  mkdirSync(dirname(keyFile), { recursive: true });
  writeFileSync(draft, privateKey.export({ type: 'pkcs1', format: 'pem' }), { mode: 0o600 });
  try {
    linkSync(draft, keyFile);
  } catch (failure) {
    if (!existsSync(keyFile)) throw failure;
  } finally {
    rmSync(draft);
  }
}
