import type { StoreConfig } from '../../shared/schema/config-store.js';
import { SECOND } from '../../shared/schema/duration.js';
import { KeyturnError, messageOf } from '../../shared/schema/errors.js';
import { CheckedWrites } from './checked-writes.js';
import { heldHere, overwritten, WRITE_TEST_KEY, type Documents, type Writer } from './documents.js';
import { lockOnMachine, tryLockOnMachine, type MachineLock } from './machine-lock.js';
import { Redactor } from './redactor.js';
import { locksFolderOf, SharedLock } from './shared-lock.js';
import { StoreCommands } from './store-commands.js';

/** After seeing that nobody else has written the document, assume for this long that the shared lock still holds. */
const CONFIRMED_FOR = 10 * SECOND;

/** Documents kept by the user's own shell commands. */
export function execDocuments(config: StoreConfig, folder: string): Documents {
  const commands = new StoreCommands(config, folder, { name: 'store', mostMebibytes: 4, redactor: new Redactor() });
  const lastRead = new Map<string, string | undefined>();
  // The lock is named after the commands, not the folder, since two checkouts of a config may use the same store.
  const locksFolder = () => locksFolderOf([config.get, config.put]);

  function writerOf(key: string, lock: MachineLock): Writer {
    let started: CheckedWrites | undefined;
    const writes = () => (started ??= new CheckedWrites(commands, key, lastRead.get(key), () => overwritten(key)));
    let confirmedAt = 0;
    const note = () => void (confirmedAt = Date.now());
    return {
      validate: (input) =>
        commands
          .call('validate', key, { input })
          .then(() => undefined, failWith('The new value was not used, and the database was not touched.')),
      confirm: async () => void (Date.now() - confirmedAt < CONFIRMED_FOR || (await writes().confirm().then(note))),
      put: (text) =>
        writes()
          .put(text, (pid) => lock.shareWith(pid))
          .then(note),
    };
  }

  const documents: Documents = {
    locksFolder,
    describe: (key) => `the document ${key} of the store`,
    get: async (key) => lastRead.set(key, await commands.get(key)).get(key),
    proveWritable: () => writeTest(documents),
    async exclusively(key, work) {
      const lock = await lockOnMachine(locksFolder(), key);
      try {
        const advice = `If the run that has the lock is dead, free it with "keyturn unlock ${key}".`;
        const release = await new SharedLock(commands, key, lock).take().catch(failWith(advice));
        return await work(writerOf(key, lock)).finally(release);
      } finally {
        lock.release();
      }
    },
    async unlock(key, lockId) {
      const lock = tryLockOnMachine(locksFolder(), key);
      if (!lock) throw heldHere(locksFolder());
      await new SharedLock(commands, key, lock).force(lockId).finally(() => lock.release());
    },
  };
  return documents;
}

/**
 * Locks, writes and reads back a document that holds nothing. It never tries a credential's document, because a `put`
 * that does not work may destroy what it writes over.
 */
function writeTest(documents: Documents): Promise<void> {
  return documents.exclusively(WRITE_TEST_KEY, async (writer) => {
    const isOurs = (text: string | undefined) => text?.includes('"writtenByDoctorAt"');
    const present = await documents.get(WRITE_TEST_KEY);
    if (present !== undefined && !isOurs(present)) {
      throw new KeyturnError(
        'store-failed',
        `The store's get command prints another document for ${WRITE_TEST_KEY}, so nothing was written. Make get and put use $KEYTURN_KEY.`,
      );
    }
    await writer.put(JSON.stringify({ writtenByDoctorAt: new Date().toISOString() }));
  });
}

/** Throws the error again, with a sentence added. */
function failWith(advice: string): (error: unknown) => never {
  return (error) => {
    throw new KeyturnError(
      error instanceof KeyturnError ? error.code : 'store-failed',
      `${messageOf(error)} ${advice}`,
    );
  };
}
