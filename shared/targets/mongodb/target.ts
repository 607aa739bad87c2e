/** A user of MongoDB or DocumentDB, changed through an admin or by itself. */
import type { Login, Session, Target } from '../../core/index.js';
import { realmOf } from '../../schema/definition-facts.js';
import type { Coordinates, Located } from '../../schema/definition.js';
import type { AdminLogin } from '../admin-login.js';
import { aliasesOf } from '../alias-names.js';
import { Access } from './access.js';
import { Connection } from './connection.js';
import { documentDbOptions } from './documentdb.js';
import { inquiries } from './inquiries.js';
import { Logins } from './logins.js';
import { startSession } from './session.js';
import { sourceOf } from './users.js';

export function mongodbTarget(definition: Located, admin: AdminLogin | undefined): Target {
  const { username, database } = definition;
  const access = new Access(definition, admin);
  const logins = new Logins(access, definition, admin);

  function start(connection: Connection): Promise<Session> {
    // A session has waited for a majority already, unless its change was too urgent for that.
    const verify = (login: Login) => logins.attempt(login, { mustLast: false });
    return startSession(connection, definition, admin ? 'admin' : 'self', verify).catch((error: unknown) => {
      admin?.forget();
      connection.close();
      throw error;
    });
  }

  async function openAsUser(password: string): Promise<Session | 'refused'> {
    const answer = await access.asUser({ username, password });
    return answer instanceof Connection ? start(answer) : 'refused';
  }

  return {
    account: `${username} at ${realmOf(database)}`,
    username,
    aliases: aliasesOf(username),
    coordinates: coordinatesOf(definition),
    clone: undefined,
    provider: undefined,
    changer: admin
      ? { by: 'admin', open: async () => start(await access.asAdmin(admin)) }
      : { by: 'self', open: openAsUser, fallback: 'unsupported' },
    // `mustGetIn` is for a version that is current already, so nothing is promoted on the strength of that login.
    login: (login, options) => logins.attempt(login, { mustLast: !options?.mustGetIn }),
    explainRefusal: (options) => logins.explainRefusal(options),
    hasOpenChange: (ownPassword) => logins.hasOpenChange(ownPassword),
    lockoutLimit: 'unsupported',
    alignNodes: 'unsupported',
    ...inquiries(access, definition),
  };
}

function coordinatesOf(definition: Located): Coordinates {
  const { engine, host, port, dbname, consumers, tls } = definition.database;
  const options = {
    authSource: sourceOf(definition),
    ...(tls.mode !== 'disable' && { tls: 'true' }),
    ...documentDbOptions(definition.database),
  };
  const query = Object.entries(options).map(([key, value]) => `${key}=${encodeURIComponent(value)}`);
  return {
    engine,
    host: consumers?.host ?? host,
    port: consumers?.port ?? port,
    dbname,
    uri: { query: query.join('&') },
  };
}
