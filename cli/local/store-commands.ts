/** Runs the user's own `get`, `put`, `validate`, `lock` and `unlock`, for an exec store or for a Terraform state. */
import type { StateConfig } from '../../shared/schema/config-store.js';
import { parseDuration } from '../../shared/schema/duration.js';
import { KeyturnError } from '../../shared/schema/errors.js';
import { quote } from '../../shared/schema/outside-text.js';
import { runShell, type ShellCall } from './shell.js';

type Hook = 'get' | 'put' | 'lock' | 'unlock' | 'validate';

/** What the commands keep. */
export interface Kept {
  /** For messages, as in "The store's get command". */
  readonly name: 'store' | 'state';
  readonly mostMebibytes: number;
  /** Takes the secrets out of a command's errors. It is shown every text that is read or written. */
  readonly redactor: { learn(text: string): void; redact(text: string): string };
}

export class CommandFailure extends KeyturnError {
  constructor(
    hook: Hook,
    message: string,
    /** What a `lock` command printed before it failed. It may say who has the lock. */
    readonly holder = '',
  ) {
    super(hook === 'validate' ? 'value-vetoed' : 'store-failed', message);
  }
}

export class StoreCommands {
  constructor(
    readonly config: StateConfig,
    readonly folder: string,
    readonly kept: Kept,
  ) {}

  /** The document's text, or undefined if the command says that there is none. A command that fails throws. */
  async get(key: string): Promise<string | undefined> {
    const text = await this.call('get', key);
    this.kept.redactor.learn(text);
    return text.trim() === '' ? undefined : text;
  }

  /** Returns what the command printed. A command that is not configured counts as successful. */
  async call(hook: Hook, key: string, more: Partial<ShellCall> = {}): Promise<string> {
    const { config, folder } = this;
    const { name, mostMebibytes, redactor } = this.kept;
    const command = config[hook];
    if (command === undefined) return '';
    redactor.learn(more.input ?? '');
    const result = await runShell({
      ...{ command, folder, mostMebibytes, timeout: parseDuration(config.timeout ?? '30s') },
      ...more,
      env: { ...process.env, ...more.env, KEYTURN_KEY: key },
    });
    if ('output' in result) return result.output;
    const holder = hook === 'lock' ? Buffer.concat(result.printed).toString() : '';
    const said = quote(redactor.redact(result.errors + holder).trim(), 500);
    const cause = `The ${name}'s ${hook} command ${result.problem} for ${key}${said && `: ${said}`}.`;
    const advice = hook === 'get' ? ' For a document that does not exist, it must print nothing and succeed.' : '';
    throw new CommandFailure(hook, cause + advice, holder);
  }
}
