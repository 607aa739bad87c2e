import { randomUUID } from 'node:crypto';
import {
  appendFileSync,
  chmodSync,
  closeSync,
  existsSync,
  fsync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  writeFileSync,
} from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { KeyturnError, messageOf } from '../../shared/schema/errors.js';
import { heldHere, WRITE_TEST_KEY, type Documents, type Writer } from './documents.js';
import { lockOnMachine, tryLockOnMachine, type MachineLock } from './machine-lock.js';

/** Keeps each document as a JSON file that only its owner may read. */
export function fileDocuments(folder: string): Documents {
  const fileOf = (key: string) => join(folder, `${key}.json`);
  const failure = (verb: string, error: unknown) =>
    new KeyturnError('store-failed', `Cannot ${verb} the store in ${folder}: ${messageOf(error)}.`);

  let isAllIgnored = false;

  function prepare(key: string): string {
    const locks = join(folder, '.locks');
    // Listing the folder for each of a thousand credentials would take quadratic time.
    if (isAllIgnored && existsSync(locks)) return locks;
    try {
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      // Restrict the folder and ignore all of it in git only if it holds nothing else, which could be the user's.
      const isOurs = readdirSync(folder).every((name) => ['.locks', '.gitignore'].includes(name));
      if (isOurs) chmodSync(folder, 0o700);
      const ignore = join(folder, '.gitignore');
      const present = existsSync(ignore) ? readFileSync(ignore, 'utf8') : '';
      const lines = present.split(/\r?\n/);
      const wanted = lines.includes('*') ? [] : isOurs && !present ? ['*'] : ['/.locks', `/${key}.json*`];
      const missing = wanted.filter((line) => !lines.includes(line));
      if (missing.length > 0) appendFileSync(ignore, ['', ...missing, ''].join('\n'), { mode: 0o600 });
      isAllIgnored = [...lines, ...missing].includes('*');
      mkdirSync(locks, { recursive: true, mode: 0o700 });
    } catch (error) {
      throw failure('write to', error);
    }
    return locks;
  }

  /**
   * Writes a draft file, checks that the lock is still held, and renames the draft over the document, so the old file
   * stays whole until the new one is on disk.
   *
   * A process that takes the lock over removes the old lock, then any drafts, and only then reads the document. So
   * wherever the old writer was frozen, its write either happened before that read or fails.
   */
  function writerOf(key: string, lock: MachineLock): Writer {
    const draft = `${fileOf(key)}.new+${randomUUID()}`;
    const confirm = () => (lock.isHeld() ? Promise.resolve() : Promise.reject(takenOver(key)));
    async function put(text: string): Promise<void> {
      try {
        await writeSynced(draft, text);
        await confirm();
        await rename(draft, fileOf(key));
        await syncAndClose(openSync(folder, 'r'));
      } catch (error) {
        await rm(draft, { force: true }).catch(() => undefined);
        await confirm();
        throw failure('write to', error);
      }
    }
    return { confirm, put, validate: () => Promise.resolve() };
  }

  async function removeDrafts(key: string): Promise<void> {
    const drafts = readdirSync(folder).filter((name) => name.replace(/\+.*/, '') === `${key}.json.new`);
    await Promise.all(drafts.map((name) => rm(join(folder, name), { force: true })));
  }

  return {
    describe: fileOf,
    get(key) {
      try {
        return Promise.resolve(readFileSync(fileOf(key), 'utf8'));
      } catch (error) {
        const isMissing = (error as NodeJS.ErrnoException).code === 'ENOENT';
        return isMissing ? Promise.resolve(undefined) : Promise.reject(failure('read', error));
      }
    },
    async exclusively(key, work) {
      const lock = await lockOnMachine(prepare(key), key);
      return (lock.wasTakenOver ? removeDrafts(key) : Promise.resolve())
        .then(() => work(writerOf(key, lock)))
        .finally(() => lock.release());
    },
    locksFolder: prepare,
    async proveWritable() {
      // A folder that does not exist yet is not made, so the test goes where the folder would be.
      let nearest = folder;
      while (!existsSync(nearest)) nearest = dirname(nearest);
      const file = join(nearest, `.${WRITE_TEST_KEY}+${randomUUID()}`);
      await writeSynced(file, WRITE_TEST_KEY)
        .catch((error: unknown) => Promise.reject(failure('write to', error)))
        .finally(() => rm(file, { force: true }).catch(() => undefined));
    },
    // A dead holder's lock counts for nothing here, so taking the lock is all that there is to do.
    async unlock(key) {
      const lock = tryLockOnMachine(prepare(key), key);
      if (!lock) throw heldHere(prepare(key));
      await removeDrafts(key).finally(() => lock.release());
    },
  };
}

async function writeSynced(path: string, text: string): Promise<void> {
  const descriptor = openSync(path, 'wx', 0o600);
  await syncAndClose(descriptor, () => writeFileSync(descriptor, text));
}

/** Of these calls, only `fsync` waits for the disk. For the others, a trip to another thread would cost more than the call. */
async function syncAndClose(descriptor: number, write?: () => void): Promise<void> {
  try {
    write?.();
    await promisify(fsync)(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

function takenOver(key: string): KeyturnError {
  return new KeyturnError(
    'lease-lost',
    `This process was silent for over a minute, and another has taken ${key} over. Nothing was overwritten. Run ` +
      '"keyturn status" to see where things stand.',
  );
}
