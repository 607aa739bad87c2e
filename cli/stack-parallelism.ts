/** Decides which credentials of a deployed stack may be worked on at the same time. */
import { decodeState, lastPlace, type Entry } from '../shared/core/index.js';
import { realmOf } from '../shared/schema/definition-facts.js';
import { MOST_FOR_A_SERVER, type Group } from './parallel.js';

/** The group of each credential, by its id. */
export function groupsOf(entries: ReadonlyMap<string, Entry>): Map<string, Group> {
  const credentials = [...entries].map(([id, { definition, state: stored }]) => {
    const state = decodeState(stored);
    const database = state.adoption.attached?.database ?? definition?.database;
    return { id, database, isMaster: definition?.master !== undefined, secret: lastPlace(state)?.secret };
  });
  const admins = new Set(credentials.flatMap(({ database }) => namesOf(database?.adminSecret)));
  return new Map(
    credentials.map(({ id, database, isMaster, secret }): [string, Group] => {
      if (!database || isMaster || namesOf(secret).some((name) => admins.has(name))) return [id, 'alone'];
      return [
        id,
        { name: database.rds?.id ?? database.stackit?.instanceId ?? realmOf(database), most: MOST_FOR_A_SERVER },
      ];
    }),
  );
}

/** What the secret may be called. An ARN ends with the name, and usually then with six random characters. */
function namesOf(secret: string | undefined): string[] {
  const [, end] = /^arn:.*?:secret:(.*)$/s.exec(secret ?? '') ?? [];
  if (end !== undefined) return [end, end.replace(/-\w{6}$/, '')];
  return secret === undefined ? [] : [secret];
}
