/** A Terraform state, kept by the config's `state:` commands under the rules of the exec store. */
import type { StateConfig } from '../../shared/schema/config-store.js';
import { KeyturnError } from '../../shared/schema/errors.js';
import { CheckedWrites } from '../local/checked-writes.js';
import { StoreCommands } from '../local/store-commands.js';
import { StateRedactor } from './state-redactor.js';

export const MOST_STATE_MEBIBYTES = 256;

export function stateCommands(config: StateConfig, folder: string): StoreCommands {
  const kept = { name: 'state', mostMebibytes: MOST_STATE_MEBIBYTES, redactor: new StateRedactor() } as const;
  return new StoreCommands(config, folder, kept);
}

export class StateStore {
  /** Knows what Terraform has last read or written. Absent until it has done either. */
  private writes: CheckedWrites | undefined;

  constructor(
    private readonly commands: StoreCommands,
    private readonly name: string,
  ) {}

  /** Undefined only if the `get` command succeeds and prints nothing. */
  async read(): Promise<string | undefined> {
    const text = await this.commands.get(this.name);
    if (text !== undefined && !isJsonObject(text)) {
      throw new KeyturnError(
        'store-failed',
        `The state's get command printed something for ${this.name} that is not a state. It must print the JSON alone.`,
      );
    }
    this.writes = new CheckedWrites(this.commands, this.name, text, () => this.overwritten());
    return text;
  }

  /** `onStart` is told the process id of the `put` command. */
  async write(text: string, onStart: (pid: number) => void): Promise<void> {
    if (!isJsonObject(text))
      throw new KeyturnError('request-invalid', 'What was sent as the state is not a JSON object.');
    await this.commands.call('validate', this.name, { input: text.trimEnd() });
    if (!this.writes) await this.read();
    await this.writes?.put(text, onStart);
  }

  private overwritten(): KeyturnError {
    return new KeyturnError(
      'lease-lost',
      `Something else has written the state ${this.name} meanwhile, and was not overwritten. A state that machines share needs lock and unlock.`,
    );
  }
}

function isJsonObject(text: string): boolean {
  try {
    return /^\s*\{/.test(text) && JSON.parse(text) !== null;
  } catch {
    return false;
  }
}
