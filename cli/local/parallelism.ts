/** Decides which credentials of a config may be worked on at the same time. */
import type { Config } from '../../shared/schema/config.js';
import type { Definition } from '../../shared/schema/definition.js';
import { MOST_AT_ONCE, MOST_FOR_A_SERVER, type Parallelism } from '../parallel.js';
import { consumersOf } from './consumers.js';
import { serverOf } from './ownership.js';

/**
 * The user's own commands may not be safe beside each other: two may share a draft file, or deploy the same application.
 * So whatever runs one, or restarts something, goes one at a time.
 */
export function localParallelism(config: Config, definitions: ReadonlyMap<string, Definition>): Parallelism {
  const admins = new Set(Object.values(config.databases).map(({ admin }) => admin?.secret));
  const alwaysRunsCommands = config.store?.type === 'exec' || config.onEvent !== undefined;
  return {
    most: alwaysRunsCommands ? 1 : MOST_AT_ONCE,
    groupOf(id) {
      const database = definitions.get(id)?.database;
      if (!database || admins.has(id)) return 'alone';
      const restarts = consumersOf(config, id).some((each) => each.kind !== 'file' || each.reload !== undefined);
      if (restarts || database.program !== undefined) return { name: "the user's commands", most: 1 };
      return { name: serverOf(database), most: MOST_FOR_A_SERVER };
    },
  };
}
