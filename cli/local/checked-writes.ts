import { isDeepStrictEqual } from 'node:util';
import { KeyturnError } from '../../shared/schema/errors.js';
import type { StoreCommands } from './store-commands.js';

/** Writes one document through the user's commands. It writes over nobody else's text, and reads each write back. */
export class CheckedWrites {
  /** The texts that the store may hold if nobody else writes. After a failed write, that is the old or the new one. */
  private expected: (string | undefined)[];

  constructor(
    private readonly commands: StoreCommands,
    private readonly key: string,
    lastRead: string | undefined,
    private readonly overwritten: () => KeyturnError,
  ) {
    this.expected = [lastRead];
  }

  /** Returns the stored text. Throws if someone else has written since. */
  async confirm(): Promise<string | undefined> {
    const present = await this.commands.get(this.key);
    if (!this.expected.some((each) => isSameDocument(present, each))) throw this.overwritten();
    return present;
  }

  /** `onStart` is told the process id of the `put` command. */
  async put(text: string, onStart?: (pid: number) => void): Promise<void> {
    const { commands, key } = this;
    this.expected = [await this.confirm(), text];
    await commands.call('put', key, { input: text.trimEnd(), onStart });
    if (!isSameDocument(await commands.get(key), text)) {
      throw new KeyturnError(
        'store-failed',
        `The ${commands.kept.name}'s put command succeeded for ${key}, and get does not return what it was given. Make both use the same place.`,
      );
    }
    this.expected = [text];
  }
}

/** Compares documents as JSON, because a store may parse the text and return it formatted differently. */
function isSameDocument(a: string | undefined, b: string | undefined): boolean {
  try {
    return a?.trimEnd() === b?.trimEnd() || isDeepStrictEqual(JSON.parse(a ?? ''), JSON.parse(b ?? ''));
  } catch {
    return false;
  }
}
