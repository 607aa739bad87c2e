/** A user is all the accounts that have its name, whatever their host. They change together. */
import type { Located } from '../../schema/definition.js';
import { KeyturnError } from '../../schema/errors.js';
import { userMissing } from '../refusals.js';
import { literal, type Session } from './session.js';

export interface Account {
  /** `'name'@'host'` */
  readonly sql: string;
  readonly host: string;
  readonly plugins: string[];
  readonly isLocked: boolean;
  readonly hasSecondPassword: boolean;
  /** `ANY` asks for TLS; the others for a client certificate or a cipher. */
  readonly tlsType: string;
}

export interface Facts {
  readonly isMariaDb: boolean;
  readonly isReadOnly: boolean;
  readonly actor: string;
  /** What the server takes the worker's host to be. */
  readonly clientHosts: string[];
}

interface Row {
  host: string;
  plugin: string;
  tlsType: string;
  locked: string;
  attributes: string | null;
}

interface Attributes {
  additional_password?: string;
  multi_factor_authentication?: unknown;
  account_locked?: boolean;
  auth_or?: { plugin?: string }[];
}

const PASSWORD_PLUGINS = ['caching_sha2_password', 'mysql_native_password', 'sha256_password'];

export async function readFacts(session: Session): Promise<Facts> {
  await session.safeguard();
  const [row] = await session.query<{ version: string; readOnly: string; client: string }>(
    'SELECT VERSION() AS version, CONCAT(@@read_only, @@innodb_read_only) AS readOnly, USER() AS client',
  );
  const { version = '', readOnly = '', client = '' } = row ?? {};
  const at = client.lastIndexOf('@');
  const clientHosts = [client.slice(at + 1), session.localAddress];
  return {
    isMariaDb: version.includes('MariaDB'),
    isReadOnly: !/^(0|OFF)+$/.test(readOnly),
    actor: client.slice(0, at),
    clientHosts,
  };
}

export async function readAccounts(session: Session, { isMariaDb }: Facts, username: string): Promise<Account[]> {
  const [locked, attributes, from] = isMariaDb
    ? [
        "'N'",
        'p.Priv',
        "mysql.user u JOIN mysql.global_priv p ON p.User = u.User AND p.Host = u.Host AND u.is_role = 'N'",
      ]
    : ['u.account_locked', 'u.User_attributes', 'mysql.user u'];
  const rows = await session.query<Row>(
    `SELECT CONCAT(u.Host) AS host, CONCAT(u.plugin) AS plugin, CONCAT(u.ssl_type) AS tlsType, ${locked} AS locked,
      CONVERT(${attributes} USING utf8mb4) AS attributes FROM ${from} WHERE u.User = ${literal(username)}`,
  );
  return rows.map(({ host, plugin, tlsType, locked: isLocked, attributes: text }) => {
    const more = JSON.parse(text ?? '{}') as Attributes;
    const others = [
      ...(more.auth_or ?? []).flatMap((method) => method.plugin ?? []),
      ...(more.multi_factor_authentication ? ['a second factor'] : []),
    ];
    return {
      sql: `${literal(username)}@${literal(host)}`,
      host,
      plugins: [plugin || 'mysql_native_password', ...others],
      isLocked: isLocked === 'Y' || more.account_locked === true,
      hasSecondPassword: more.additional_password !== undefined,
      tlsType,
    };
  });
}

/** Throws if no new password could be verified. The server reports all of these as a wrong password, or hides them. */
export function checkUser(accounts: Account[], facts: Facts, { username, create, database }: Located): void {
  if (accounts.length === 0 && create) return;
  if (accounts.length === 0) throw userMissing(username, database);
  for (const { sql, plugins } of accounts) {
    const other = plugins.find((plugin) => !PASSWORD_PLUGINS.includes(plugin));
    if (other)
      throw new KeyturnError(
        'user-disabled',
        `The account ${sql} logs in through ${other}, and Keyturn leaves it so. Give it a plain password.`,
      );
  }
  const ours = accounts.filter(({ host }) => facts.clientHosts.some((client) => admits(host, client)));
  if (ours.length === 0) {
    throw new KeyturnError(
      'login-denied',
      `No account of "${username}" admits the worker, at ${facts.clientHosts[0]}, so no password can be verified. Add ` +
        "one for the worker's subnets; it needs no grants.",
    );
  }
  if (ours.every(({ isLocked }) => isLocked)) {
    const cure = `ALTER USER ${ours[0]?.sql} ACCOUNT UNLOCK`;
    throw new KeyturnError(
      'user-disabled',
      `The user "${username}" is locked, and Keyturn leaves it so. To undo that, run: ${cure};`,
    );
  }
  if (ours.every(({ tlsType }) => tlsType === 'X509' || (tlsType !== '' && database.tls.mode === 'disable'))) {
    throw new KeyturnError(
      'login-denied',
      `"${username}" requires TLS or a client certificate. Remove tls: disable, and require no more than SSL.`,
    );
  }
}

/** A netmask is taken to match, and left to the login to prove. */
function admits(pattern: string, client: string): boolean {
  const source = [...pattern].map((char) => ({ '%': '.*', _: '.' })[char] ?? char.replace(/\W/, '\\$&')).join('');
  return pattern === '' || pattern.includes('/') || new RegExp(`^${source}$`, 'i').test(client);
}
