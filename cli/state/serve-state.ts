/** `keyturn state`: runs one command, and serves it a Terraform state from the config's `state:` commands. */
import { existsSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { readStateConfig } from '../../shared/schema/config-file.js';
import { readAtMost } from '../../shared/schema/read-at-most.js';
import type { GlobalOptions } from '../context.js';
import { EXIT, UsageError } from '../exit.js';
import type { StoreCommands } from '../local/store-commands.js';
import { Output } from '../output.js';
import { plainTextWarnings } from './plain-text.js';
import { StateLock } from './state-lock.js';
import { StateServer } from './state-server.js';
import { stateCommands, StateStore } from './state-store.js';
import { startTerraform } from './terraform-process.js';

/** Returns the command's own exit status. */
export async function serveState(global: GlobalOptions, command: string[], given: string | undefined): Promise<number> {
  const { config: file = 'keyturn.yaml', stack, json = false } = global;
  if (stack !== undefined) throw new UsageError('state takes its commands from a config, and has no use for --stack.');
  const output = new Output(json);
  const { state, reading } = readStateConfig(file);
  for (const warning of reading.warnings) output.warn(`warning: ${file}: ${warning}`);
  const commands = stateCommands(state, dirname(resolve(file)));
  if (given !== undefined) checkNameIsUsed(commands);

  const name = given ?? 'default';
  const lock = new StateLock(commands, name);
  const server = new StateServer(new StateStore(commands, name), lock, output);
  const env = { ...process.env, ...(await server.listen()) };
  let status: number;
  try {
    const terraform = startTerraform(command, env, { isAtWork: () => server.isTerraformAtWork, output });
    server.commandPid = terraform.pid;
    status = await terraform.status;
  } finally {
    await server.close();
  }
  for (const warning of plainTextWarnings(command)) output.warn(`warning: ${warning}`);
  if (lock.id === undefined) return status;
  output.warn('warning: The command has ended without freeing its lock, so the state may lack its last changes.');
  return lock.free(lock.id).then(
    () => status,
    (error: unknown) => (output.failure(error), status || EXIT.failed),
  );
}

/** A command that ignored the name would give staging the state of production, and an `apply` would destroy it. */
function checkNameIsUsed({ config, folder }: StoreCommands): void {
  const mentionsName = (text: string) => text.includes('KEYTURN_KEY');
  const isScriptThatDoes = (word: string) => {
    const path = resolve(folder, word);
    return existsSync(path) && statSync(path).isFile() && mentionsName(String(readAtMost(path, 2 ** 20)));
  };
  for (const hook of ['get', 'put'] as const) {
    const command = config[hook] ?? '';
    if (mentionsName(command) || command.match(/[\w./-]{1,200}/g)?.some(isScriptThatDoes)) continue;
    throw new UsageError(
      `--name needs the state's ${hook} command to use $KEYTURN_KEY, which holds the name. Otherwise every name would be the same state.`,
    );
  }
}
