/** The lock that several machines share, through the user's `lock` and `unlock` commands. */
import { randomUUID } from 'node:crypto';
import { existsSync, lstatSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { digest } from '../../shared/job/digest.js';
import { KeyturnError, messageOf } from '../../shared/schema/errors.js';
import { describeRequester, osRequester } from '../requester.js';
import type { MachineLock } from './machine-lock.js';
import type { StoreCommands } from './store-commands.js';

/** `KEYTURN_LOCK_ID` when a person frees a lock without knowing its id. It is not empty, since it may end a path. */
export const ANY_HOLDER = 'force';

/**
 * Runs the `lock` or `unlock` command, and then writes to a file whether the shared lock is held. The child shell
 * writes that note, because it keeps running if Keyturn is killed.
 */
const AND_NOTE = '/bin/sh -c "$KEYTURN_COMMAND" && printf %s "$KEYTURN_NOTE" > "$KEYTURN_NOTE_FILE"';

/** Who takes a lock, in Terraform's form. The `lock` command gets it as `KEYTURN_LOCK_INFO`, and may keep it. */
interface Holder {
  readonly ID: string;
}

function thisProcess() {
  return { ID: randomUUID(), Who: describeRequester(osRequester()), Created: new Date().toISOString() };
}

interface Hold {
  readonly id: string;
  /** Where the commands ran. */
  readonly folder: string;
}

/** Use it while holding the document's lock on this machine. */
export class SharedLock {
  constructor(
    private readonly commands: StoreCommands,
    private readonly key: string,
    private readonly machine: MachineLock,
  ) {}

  /** Returns the function that frees the lock. */
  async take(holder: Holder = thisProcess()): Promise<() => Promise<void>> {
    // Free any shared lock that a process on this machine still held when it died.
    for (const left of this.machine.leftNotes.splice(0))
      await this.run('unlock', JSON.parse(left) as Hold).catch(() => undefined);
    const hold = { id: holder.ID, folder: this.commands.folder };
    await this.run('lock', hold, JSON.stringify(holder));
    return () => this.run('unlock', hold);
  }

  /**
   * Frees the lock of another machine. The `unlock` command may fail for a lock that is free already, and may succeed
   * without freeing it. So the proof is that the lock can then be taken.
   */
  async force(id: string): Promise<void> {
    const failure = await this.run('unlock', { id, folder: this.commands.folder }).catch(messageOf);
    const release = await this.take().catch((error: unknown) => {
      throw new KeyturnError('store-failed', `The lock is still held. ${failure ?? messageOf(error)}`);
    });
    await release();
  }

  private async run(hook: 'lock' | 'unlock', hold: Hold, info = ''): Promise<void> {
    const { commands, machine } = this;
    await commands.call(hook, this.key, {
      command: AND_NOTE,
      // Passing input makes the command wait for it, so it starts only after `onStart` has shared the lock with it.
      input: '',
      env: {
        KEYTURN_LOCK_ID: hold.id,
        KEYTURN_LOCK_INFO: info,
        KEYTURN_COMMAND: commands.config[hook],
        KEYTURN_NOTE: hook === 'lock' ? JSON.stringify(hold) : '',
        KEYTURN_NOTE_FILE: machine.noteFile,
      },
      folder: existsSync(hold.folder) ? hold.folder : commands.folder,
      onStart: (pid) => machine.shareWith(pid),
    });
  }
}

/**
 * The folder for the lock files of the store that `identity` tells from others. They hold no secret. It is not under
 * TMPDIR, which differs between cron and a terminal: their processes would not see each other's locks.
 */
export function locksFolderOf(identity: unknown[]): string {
  const uid = process.getuid?.() ?? 0;
  const root = `/tmp/keyturn-locks-${uid}`;
  mkdirSync(root, { recursive: true, mode: 0o700 });
  if (lstatSync(root).uid !== uid)
    throw new KeyturnError('store-failed', `${root} belongs to another user. Remove it.`);
  const folder = join(root, digest(identity));
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  return folder;
}
