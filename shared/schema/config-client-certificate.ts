/** Reads the files that a database's `tls.cert` and `tls.key` name. */
import { resolve } from 'node:path';
import { parseKeyPair, type ClientCertificate, type KeyPair, type PairProblem } from './client-certificate.js';
import { readAtMost } from './read-at-most.js';
import { decodeText } from './text.js';

const MAX_BYTES = 65_536;

/** No problem quotes a path, because a key that was pasted in place of its path would then be printed. */
export function readClientCertificate(
  { cert, key }: Partial<KeyPair>,
  folder: string,
): ClientCertificate | PairProblem {
  if (cert === undefined) return { part: 'key', problem: 'needs cert too; if one file holds both, name it twice' };
  if (key === undefined) return { part: 'cert', problem: 'needs key too; if one file holds both, name it twice' };
  const files = { cert: resolve(folder, cert), key: resolve(folder, key) };
  const [chain, privateKey] = [readPem(files.cert), readPem(files.key)];
  if ('problem' in chain) return { part: 'cert', ...chain };
  if ('problem' in privateKey) return { part: 'key', ...privateKey };

  const parsed = parseKeyPair({ cert: chain.text, key: privateKey.text });
  if ('problem' in parsed) return { ...parsed, problem: `the file ${parsed.problem}` };
  return { files, leaf: parsed.leaf, pem: () => parsed.pair };
}

function readPem(path: string): { text: string } | { problem: string } {
  if (path.includes('-----BEGIN')) return { problem: 'must be the path of a PEM file, not its text' };
  try {
    const bytes = readAtMost(path, MAX_BYTES);
    if (!bytes) return { problem: `the file is over ${MAX_BYTES} bytes` };
    const decoded = decodeText(bytes);
    return 'text' in decoded ? decoded : { problem: 'the file is not PEM text; convert DER or PKCS #12 with openssl' };
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    const cause = code === 'ENOENT' ? 'does not exist' : `cannot be read (${code})`;
    return { problem: `the file ${cause}; paths start at the config file's folder` };
  }
}
