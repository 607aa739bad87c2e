/** `unlock`: frees the locks that a dead run has left in a local store. It changes no document. */
import { dirname, resolve } from 'node:path';
import { InvalidArgumentError, type Command } from 'commander';
import { closest } from 'fastest-levenshtein';
import { readConfig } from '../../shared/schema/config-file.js';
import type { Config } from '../../shared/schema/config.js';
import { CREDENTIAL_ID_PATTERN } from '../../shared/schema/names.js';
import { confirm } from '../confirm.js';
import type { GlobalOptions } from '../context.js';
import { EXIT, UsageError } from '../exit.js';
import { definitionsOf } from '../local/definitions.js';
import { keyOf, WRITE_TEST_KEY } from '../local/documents.js';
import { documentsOf } from '../local/local-store.js';
import { MEMBERSHIPS_KEY } from '../local/memberships-document.js';
import { GRACE_PERIODS_KEY } from '../local/removed-users.js';
import { ANY_HOLDER } from '../local/shared-lock.js';
import { keyDocumentsOf } from '../local/stored-keys.js';
import { Output } from '../output.js';

interface UnlockOptions {
  readonly all?: boolean;
  readonly lockId: string;
  readonly yes?: boolean;
}

export function addUnlock(program: Command): void {
  program
    .command('unlock [names...]')
    .description("free a dead run's locks in a local store, for credentials or documents; with no name, all")
    .option('--all', 'every document of the config')
    .option('--lock-id <id>', 'what the unlock command gets as $KEYTURN_LOCK_ID', lockIdOf, ANY_HOLDER)
    .option('--yes', 'do not ask first')
    .addHelpText('after', '\nExample:\n  keyturn unlock orders/app')
    .action(async (names: string[], options: UnlockOptions) => {
      process.exitCode = await unlock(program.opts(), names, options);
    });
}

async function unlock(global: GlobalOptions, names: string[], { all, lockId, yes }: UnlockOptions): Promise<number> {
  const { config: file = 'keyturn.yaml', stack, json = false } = global;
  const config = stack === undefined ? readConfig(file) : undefined;
  if (!config?.store) throw new UsageError('unlock is for a config with "store:". A stack\'s locks end by themselves.');
  if (all && names.length > 0) throw new UsageError('Name what to unlock, or give --all, but not both.');
  const documents = documentsOf(config.store, dirname(resolve(file)));
  const output = new Output(json);
  const selected = select(names, config, file);
  if (config.store.lock && !yes && process.stdin.isTTY) {
    output.warn('A run on another machine that is still alive would lose its lock, and might then fail halfway.');
    if (!(await confirm('Is the run that has the lock dead?'))) throw new Error('Nothing was unlocked.');
  }
  let status: number = EXIT.done;
  for (const name of selected) {
    await output
      .progress(() => `Unlocking ${name}`, documents.unlock(keyOf(name), lockId))
      .then(
        () => output.result(`${name}: not locked now`, { document: keyOf(name), locked: false }),
        (error: unknown) => (output.failure(error, name), (status = EXIT.failed)),
      );
  }
  return status;
}

function select(names: string[], config: Config, file: string): string[] {
  const own = [MEMBERSHIPS_KEY, GRACE_PERIODS_KEY, WRITE_TEST_KEY, ...keyDocumentsOf(config)];
  const known = [...definitionsOf(config, file).keys(), ...own];
  if (names.length === 0) return known;
  return names.flatMap((name) => {
    const found = known.filter((each) => keyOf(each) === keyOf(name) || each.startsWith(`${name}/`));
    if (found.length > 0) return found;
    // A user that has left the config still has a document, until its old password is retired.
    const database = Object.keys(config.databases).find((key) => keyOf(name).startsWith(`${key}.`));
    if (database && CREDENTIAL_ID_PATTERN.test(`${database}/${name.slice(database.length + 1)}`)) return name;
    throw new UsageError(`There is no credential or document ${name}. Did you mean ${closest(name, known)}?`);
  });
}

function lockIdOf(text: string): string {
  if (/^\w[\w.-]*$/.test(text)) return text;
  throw new InvalidArgumentError('Give the id that the lock command was given: letters, digits, "_", "." or "-".');
}
