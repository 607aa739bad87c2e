import { randomUUID } from 'node:crypto';
import { lstatSync, mkdirSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { digest } from '../../shared/core/digest.js';
import type { StoreConfig } from '../../shared/schema/config-store.js';
import { parseDuration } from '../../shared/schema/duration.js';
import { KeyturnError } from '../../shared/schema/errors.js';
import type { Documents, Writer } from './documents.js';
import { lockOnMachine, type MachineLock } from './machine-lock.js';
import { runShell, type ShellCall } from './shell.js';

type Hook = 'get' | 'put' | 'lock' | 'unlock' | 'validate';

/** Documents kept by the user's own shell commands. */
export function execDocuments(config: StoreConfig, folder: string): Documents {
  const timeout = parseDuration(config.timeout ?? '30s');
  /** Every password that has passed through, since a command's errors may repeat what it was given. */
  const passwords = new Set<string>();
  function watch(text: string): string {
    for (const [, , password = ''] of text.matchAll(/(\\?")password\1: ?\1(.+?)\1/g))
      passwords.add(password).add(encodeURIComponent(password));
    return text;
  }

  async function call(hook: Hook, key: string, more: Partial<ShellCall> & { lockId?: string } = {}): Promise<string> {
    const command = config[hook];
    if (command === undefined) return '';
    if (more.input) watch(more.input);
    const result = await runShell({
      command,
      folder,
      timeout,
      env: { ...process.env, KEYTURN_KEY: key, KEYTURN_LOCK_ID: more.lockId },
      ...more,
    });
    if ('output' in result) return watch(result.output);
    const said = [...passwords]
      .reduce((text, password) => text.replaceAll(password, '[password]'), watch(result.errors))
      .trim()
      .slice(-500);
    const cause = `The store's ${hook} command ${result.problem} for ${key}${said && `: ${said}`}.`;
    if (hook === 'validate')
      throw new KeyturnError('value-vetoed', `${cause} The new value was not used, and the database was not touched.`);
    throw new KeyturnError(
      'store-failed',
      `${cause}${hook === 'get' ? ' For a document that does not exist, it must print nothing and succeed.' : ''}`,
    );
  }

  async function get(key: string): Promise<string | undefined> {
    const text = await call('get', key);
    return text.trim() === '' ? undefined : text;
  }

  function writerOf(key: string, lock: MachineLock): Writer {
    return {
      validate: async (input) => void (await call('validate', key, { input })),
      async put(text) {
        await call('put', key, { input: text.trimEnd(), onStart: (pid) => lock.shareWith(pid) });
        if (isSameDocument(await get(key), text)) return;
        throw new KeyturnError(
          'store-failed',
          `The store's put command succeeded for ${key}, and get does not return what it was given. Make both use the same place.`,
        );
      },
    };
  }

  return {
    describe: (key) => `the document ${key} of the store`,
    get,
    checkWritable: () => undefined,
    async exclusively(key, work) {
      const lock = await lockOnMachine(locksOf(digest([realpathSync(folder), config.get])), key);
      const lockId = randomUUID();
      try {
        // The shared lock of a process that died on this machine.
        for (const left of lock.leftNotes) await call('unlock', key, { lockId: left }).catch(() => undefined);
        await call('lock', key, { lockId });
        if (config.lock) lock.note(lockId);
        return await work(writerOf(key, lock)).finally(() => {
          lock.note('');
          return call('unlock', key, { lockId });
        });
      } finally {
        lock.release();
      }
    },
  };
}

/** A store may keep JSON as JSON, and hand it back laid out in its own way. */
function isSameDocument(read: string | undefined, written: string): boolean {
  try {
    return isDeepStrictEqual(JSON.parse(read ?? ''), JSON.parse(written));
  } catch {
    return false;
  }
}

/** Not under TMPDIR, which differs between cron and a terminal. It holds process ids only. */
function locksOf(store: string): string {
  const uid = process.getuid?.() ?? 0;
  const root = `/tmp/keyturn-locks-${uid}`;
  mkdirSync(root, { recursive: true, mode: 0o700 });
  if (lstatSync(root).uid !== uid)
    throw new KeyturnError('store-failed', `${root} belongs to another user. Remove it.`);
  mkdirSync(join(root, store), { recursive: true, mode: 0o700 });
  return join(root, store);
}
