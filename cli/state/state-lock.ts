/**
 * Terraform's lock on a state. It has two parts: a lock among the processes of this machine, and the config's `lock`
 * command, if there is one. Unlike a credential's lock it does not wait, because Terraform does (`-lock-timeout`).
 */
import { readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { KeyturnError } from '../../shared/schema/errors.js';
import { breakLockOnMachine, tryLockOnMachine, type MachineLock } from '../local/machine-lock.js';
import { ANY_HOLDER, locksFolderOf, SharedLock } from '../local/shared-lock.js';
import { CommandFailure, type StoreCommands } from '../local/store-commands.js';

/** What Terraform says of a lock. The id is passed to shell commands, which may use it in a path. */
const lockInfoSchema = z.looseObject({ ID: z.string().regex(/^\w[\w.-]{0,127}$/), Who: z.string().optional() });
export type LockInfo = z.output<typeof lockInfoSchema>;

export function parseLockInfo(text: string): LockInfo | undefined {
  try {
    return lockInfoSchema.safeParse(JSON.parse(text)).data;
  } catch {
    return undefined;
  }
}

export interface Refusal {
  readonly holder: LockInfo;
  readonly reason: string;
}

export class StateLock {
  private held: { info: LockInfo; machine: MachineLock; release: () => Promise<void> } | undefined;
  private readonly folder: string;
  /** Says who has the lock on this machine, for the runs that are refused. */
  private readonly holderFile: string;

  constructor(
    private readonly commands: StoreCommands,
    private readonly name: string,
  ) {
    // The config's folder counts, since unrelated projects use the very same commands, each on a file of its own.
    this.folder = locksFolderOf([commands.config.get, commands.config.put, realpathSync(commands.folder)]);
    this.holderFile = join(this.folder, `${name}@holder`);
  }

  /** The id under which this process holds the lock. Undefined if it does not, or if someone has forced it free. */
  get id(): string | undefined {
    return this.held?.machine.isHeld() ? this.held.info.ID : undefined;
  }

  /** Makes the lock last while that process lives, even if Keyturn is killed. */
  shareWith(pid: number): void {
    if (this.id !== undefined) this.held?.machine.shareWith(pid);
  }

  async take(info: LockInfo): Promise<Refusal | undefined> {
    if (this.id === info.ID) return undefined;
    const machine = this.id === undefined ? tryLockOnMachine(this.folder, this.name) : undefined;
    if (!machine) return { holder: this.holder(), reason: 'Another run on this machine has the lock.' };
    try {
      const release = await new SharedLock(this.commands, this.name, machine).take(info);
      this.held = { info, machine, release };
      writeFileSync(this.holderFile, JSON.stringify(info), { mode: 0o600 });
      return undefined;
    } catch (error) {
      machine.release();
      if (!(error instanceof CommandFailure)) throw error;
      const holder = parseLockInfo(error.holder);
      return holder
        ? { holder, reason: 'Another run has the lock.' }
        : { holder: { ID: ANY_HOLDER }, reason: error.message };
    }
  }

  /** Frees the lock that this process took. Any other id, or none, comes from `force-unlock`. */
  async free(id: string | undefined): Promise<void> {
    const { held } = this;
    if (!held || (id !== undefined && id !== held.info.ID)) return this.force(id ?? ANY_HOLDER);
    // After a `force-unlock` the lock may be someone else's.
    const isOurs = this.id !== undefined;
    this.held = undefined;
    if (isOurs) rmSync(this.holderFile, { force: true });
    await (isOurs ? held.release() : Promise.resolve()).finally(() => held.machine.release());
  }

  private async force(id: string): Promise<void> {
    const { folder, name } = this;
    let machine = this.id === undefined ? tryLockOnMachine(folder, name) : undefined;
    if (!machine) {
      const { ID } = this.holder();
      if (id !== ANY_HOLDER && id !== ID)
        throw new KeyturnError('lease-lost', `The lock has the id ${ID}, not ${id}, so it was not freed.`);
      breakLockOnMachine(folder, name);
      machine = tryLockOnMachine(folder, name);
    }
    if (!machine) throw new KeyturnError('lease-lost', 'Another run has taken the lock just now.');
    await new SharedLock(this.commands, name, machine).force(id).finally(() => machine.release());
  }

  private holder(): LockInfo {
    try {
      return parseLockInfo(readFileSync(this.holderFile, 'utf8')) ?? { ID: ANY_HOLDER };
    } catch {
      // The holder is still in its `lock` command, or has just finished.
      return { ID: ANY_HOLDER };
    }
  }
}
