/** The statements that create Keyturn's admin, with the rights that the manual lists for each engine. */
import type { Engine } from '../../shared/schema/engines/index.js';
import { DEFAULT_AUTH_SOURCE } from '../../shared/schema/engines/mongodb.js';
import type { Setup } from './setup.js';

export interface AdminStatements {
  /** Says where to run them, and completes the sentence "Create the admin ...". */
  readonly how: string;
  readonly lines: string[];
}

export function adminStatements(setup: Setup): AdminStatements {
  const write = WRITERS[setup.engine];
  if (!write) throw new TypeError(`The engine ${setup.engine} has no admin that init could create.`);
  return write(setup);
}

/** Each server refuses a statement that still has this word, so that no admin gets a password that everyone knows. */
const PASSWORD = '<password>';
const IN_SQL = `while logged in as a superuser or the master user, with a new password in single quotes in place of ${PASSWORD}`;

const WRITERS: Record<Engine, ((setup: Setup) => AdminStatements) | undefined> = {
  postgres,
  mysql: (setup) => mysql(setup, 'CONNECTION_ADMIN'),
  mariadb: (setup) => mysql(setup, 'CONNECTION ADMIN'),
  valkey,
  mongodb,
  custom: undefined,
};

function postgres({ admin, username, isExisting }: Setup): AdminStatements {
  const quoted = (name: string) => `"${name.replaceAll('"', '""')}"`;
  const lines = [
    `CREATE ROLE ${quoted(admin)} LOGIN CREATEROLE PASSWORD ${PASSWORD};`,
    // From PostgreSQL 16, an admin needs this for each user that it did not create.
    ...(isExisting ? [`GRANT ${quoted(username)} TO ${quoted(admin)} WITH ADMIN OPTION;`] : []),
    `-- Optional, to end sessions: GRANT pg_signal_backend TO ${quoted(admin)};`,
  ];
  return { how: IN_SQL, lines };
}

function mysql({ admin }: Setup, rightToKill: string): AdminStatements {
  // Backticks mean the same in every sql_mode, which a backslash in single quotes does not.
  const account = `\`${admin.replaceAll('`', '``')}\`@\`%\``;
  const lines = [
    `CREATE USER ${account} IDENTIFIED BY ${PASSWORD};`,
    `GRANT CREATE USER ON *.* TO ${account};`,
    `GRANT SELECT ON mysql.* TO ${account};`,
    `-- Optional, to end sessions: GRANT PROCESS, ${rightToKill} ON *.* TO ${account};`,
  ];
  return { how: IN_SQL, lines };
}

function valkey({ admin }: Setup): AdminStatements {
  const rights =
    '+acl|getuser +acl|setuser +acl|save +info +config|rewrite +cluster|nodes ' +
    '+client|list +client|kill +acl|list +config|get +multi +discard';
  return {
    how:
      `in valkey-cli on every node, with ">" and a new password in place of ${PASSWORD}. ` +
      'On a node with no ACL file, save with CONFIG REWRITE',
    lines: [`ACL SETUSER ${JSON.stringify(admin)} on ${PASSWORD} ${rights}`, 'ACL SAVE'],
  };
}

function mongodb({ admin, dbname, authSource = DEFAULT_AUTH_SOURCE }: Setup): AdminStatements {
  const on = (db: string, actions: string[]) =>
    `  { resource: { db: ${JSON.stringify(db)}, collection: "" }, actions: ${JSON.stringify(actions)} },`;
  const name = JSON.stringify(admin);
  const lines = [
    `db.getSiblingDB("admin").createRole({ role: "keyturn", roles: [], privileges: [`,
    on(authSource, ['viewUser', 'changePassword', 'createUser', 'changeCustomData', 'setAuthenticationRestriction']),
    ...[...new Set([authSource, dbname ?? authSource])].map((db) => on(db, ['grantRole', 'revokeRole'])),
    '  { resource: { cluster: true }, actions: ["inprog"] },',
    '] });',
    `db.getSiblingDB("admin").createUser({ user: ${name}, pwd: passwordPrompt(), roles: ["keyturn"] });`,
  ];
  return { how: 'in mongosh, which asks for a new password', lines };
}
