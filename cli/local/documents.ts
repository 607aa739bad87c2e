import { KeyturnError } from '../../shared/schema/errors.js';

/** Where the documents of a local store are kept. Failures are `KeyturnError`s. */
export interface Documents {
  /** Says where the document is, for messages. */
  describe(key: string): string;
  /** The document's text. Undefined only if it certainly does not exist; a failure to read throws. */
  get(key: string): Promise<string | undefined>;
  /** Runs `work` while nobody else can write the document. */
  exclusively<Result>(key: string, work: (writer: Writer) => Promise<Result>): Promise<Result>;
  /** The folder for this machine's lock files for the document. */
  locksFolder(key: string): string;
  /** Tries a write, and throws if it fails. It touches no document but `WRITE_TEST_KEY`. */
  proveWritable(): Promise<void>;
  /** Frees the lock that a dead run on another machine has left. Throws if the document is still locked. */
  unlock(key: string, lockId: string): Promise<void>;
}

export interface Writer {
  /** Throws `lease-lost` if another process has taken the document over. A call soon after another is quick. */
  confirm(): Promise<void>;
  /** Returns once the text is stored durably. Throws like `confirm` if the document was taken over. */
  put(text: string): Promise<void>;
  /** Throws to veto a new secret value. */
  validate(value: string): Promise<void>;
}

/** Every credential's key has a dot, so this one cannot collide with any. */
export const WRITE_TEST_KEY = 'write-test';

/** A credential's id as a file name. */
export function keyOf(id: string): string {
  return id.replace('/', '.');
}

export function overwritten(key: string): KeyturnError {
  return new KeyturnError(
    'lease-lost',
    `Something else has written ${key} meanwhile, and was not overwritten. Run "keyturn apply". A store that is shared needs lock and unlock.`,
  );
}

export function heldHere(locksFolder: string): KeyturnError {
  return new KeyturnError(
    'store-failed',
    `A keyturn process that is still running has the lock, so it was not freed. Its id is in ${locksFolder}.`,
  );
}
