/**
 * Reads and checks a user's accounts. In MySQL an account is a name and a host, such as `'app'@'10.%'`. Keyturn treats
 * all accounts with the same name as one user, and changes them together.
 */
import type { Located } from '../../schema/definition.js';
import { KeyturnError } from '../../schema/errors.js';
import { quote } from '../../schema/outside-text.js';
import { userMissing } from '../refusals.js';
import { accountsFor, admits } from './hosts.js';
import { literal, type Session } from './session.js';
import { NATIVE, PASSWORD_PLUGINS, type StoredPassword } from './stored-password.js';
import { checkRequirements, type TlsRequirement } from './tls-requirement.js';
import { engineOf } from './version.js';

export interface Account {
  /** `'name'@'host'` */
  readonly sql: string;
  readonly host: string;
  readonly plugins: string[];
  /** On MySQL, the primary password comes first. */
  readonly passwords: [StoredPassword, ...StoredPassword[]];
  /** Whether ACCOUNT LOCK is set. A lock caused by failed logins does not show here: the server keeps it in memory. */
  readonly isLocked: boolean;
  /** How many refused logins in a row lock it. Infinity if none do. */
  readonly lockoutLimit: number;
  readonly hasSecondPassword: boolean;
  readonly requirement: TlsRequirement;
}

export interface Facts {
  readonly isMariaDb: boolean;
  readonly isReadOnly: boolean;
  readonly actor: string;
  /** The worker's host as the server sees it, followed by the local address of the worker's socket. */
  readonly clientHosts: string[];
  /** How many refused logins in a row lock an account on MariaDB, which has one limit for all accounts. */
  readonly lockoutLimit: number;
  /**
   * The connection limit of an account that has none of its own. Zero means no limit. On MariaDB, a negative value lets
   * nobody in.
   */
  readonly connectionsPerUser: number;
}

interface FactsRow {
  version: string;
  readOnly: string;
  client: string;
  connections: number;
  passwordErrors?: number;
}

interface Row {
  host: string;
  plugin: string;
  /** In hexadecimal. */
  hash: string | null;
  tlsType: string;
  subject: string;
  issuer: string;
  cipher: string;
  locked: string;
  attributes: string | null;
}

interface Attributes {
  additional_password?: string;
  multi_factor_authentication?: unknown;
  Password_locking?: { failed_login_attempts?: number; password_lock_time_days?: number };
  account_locked?: boolean;
  /** An empty entry stands for the account's main method. */
  auth_or?: { plugin?: string; authentication_string?: string }[];
}

/** An extra column for a SELECT. It is in a versioned comment, which only MariaDB 10.4 and later execute. */
export const PASSWORD_ERRORS = '/*M!100400 , @@max_password_errors AS passwordErrors */';
const NO_MARIADB_LIMIT = 2 ** 32 - 1;

/** MySQL says "no limit" with zero, and MariaDB with its highest number. */
export function limitOf(setting: number | undefined): number {
  return setting && setting < NO_MARIADB_LIMIT ? setting : Infinity;
}

/** Applies the connection's safeguards, and reads the server's settings. Throws if the server is too old. */
export async function readFacts(session: Session): Promise<Facts> {
  await session.safeguard();
  const [row] = await session.query<FactsRow>(
    `SELECT VERSION() AS version, CONCAT(@@read_only, @@innodb_read_only) AS readOnly, USER() AS client,
      @@global.max_user_connections AS connections ${PASSWORD_ERRORS}`,
  );
  const { version = '', readOnly = '', client = '', connections = 0, passwordErrors } = row ?? {};
  const at = client.lastIndexOf('@');
  const clientHosts = [client.slice(at + 1), session.localAddress];
  return {
    isMariaDb: engineOf(version) === 'MariaDB',
    isReadOnly: !/^(0|OFF)+$/.test(readOnly),
    actor: client.slice(0, at),
    clientHosts,
    lockoutLimit: limitOf(passwordErrors),
    connectionsPerUser: connections,
  };
}

export async function readAccounts(session: Session, facts: Facts, username: string): Promise<Account[]> {
  const [locked, attributes, from] = facts.isMariaDb
    ? [
        "'N'",
        'p.Priv',
        "mysql.user u JOIN mysql.global_priv p ON p.User = u.User AND p.Host = u.Host AND u.is_role = 'N'",
      ]
    : ['u.account_locked', 'u.User_attributes', 'mysql.user u'];
  const rows = await session.query<Row>(
    `SELECT CONCAT(u.Host) AS host, CONCAT(u.plugin) AS plugin, HEX(u.authentication_string) AS hash,
      CONCAT(u.ssl_type) AS tlsType, CONVERT(u.x509_subject USING utf8mb4) AS subject,
      CONVERT(u.x509_issuer USING utf8mb4) AS issuer, CONVERT(u.ssl_cipher USING utf8mb4) AS cipher,
      ${locked} AS locked, CONVERT(${attributes} USING utf8mb4) AS attributes
     FROM ${from} WHERE u.User = ${literal(username)} ORDER BY 1`,
  );
  return rows.map((row) => accountOf(row, facts, username));
}

function accountOf(row: Row, facts: Facts, username: string): Account {
  const more = JSON.parse(row.attributes ?? '{}') as Attributes;
  const main = { plugin: row.plugin || NATIVE, hash: Buffer.from(row.hash ?? '', 'hex').toString('latin1') };
  const others = [
    ...(more.additional_password === undefined ? [] : [{ ...main, hash: more.additional_password }]),
    ...(more.auth_or ?? []).flatMap(({ plugin, authentication_string: hash = '' }) => (plugin ? { plugin, hash } : [])),
  ];
  const { failed_login_attempts: attempts, password_lock_time_days: days } = more.Password_locking ?? {};
  return {
    sql: `${literal(username)}@${literal(row.host)}`,
    host: row.host,
    plugins: [
      ...[main, ...others].map(({ plugin }) => plugin),
      ...(more.multi_factor_authentication ? ['a second factor'] : []),
    ],
    passwords: [main, ...others],
    isLocked: row.locked === 'Y' || more.account_locked === true,
    lockoutLimit: days ? limitOf(attempts) : facts.lockoutLimit,
    hasSecondPassword: more.additional_password !== undefined,
    requirement: { type: row.tlsType, subject: row.subject, issuer: row.issuer, cipher: row.cipher },
  };
}

/**
 * Throws if the worker could not log in as the user even with the right password, so that no new password could be
 * verified. A login would not reveal these causes: the server reports them as a wrong password, or hides them.
 */
export function checkUser(accounts: Account[], facts: Facts, { username, create, database }: Located): void {
  if (accounts.length === 0 && create) return;
  if (accounts.length === 0) throw userMissing(username, database);
  for (const { sql, plugins } of accounts) {
    const other = plugins.find((plugin) => !PASSWORD_PLUGINS.includes(plugin));
    if (other)
      throw new KeyturnError(
        'user-disabled',
        `The account ${quote(sql)} logs in through ${quote(other)}, and Keyturn leaves it so. Give it a plain password.`,
      );
  }
  const ours = accounts.filter(({ host }) => facts.clientHosts.some((client) => admits(host, client)));
  if (ours.length === 0) {
    throw new KeyturnError(
      'login-denied',
      `No account of "${username}" admits the worker, at ${quote(facts.clientHosts[0] ?? '')}, so no password can be verified. Add ` +
        "one for the worker's subnets; it needs no grants.",
    );
  }
  if (ours.every(({ isLocked }) => isLocked)) {
    const cure = `ALTER USER ${quote(ours[0]?.sql ?? '')} ACCOUNT UNLOCK`;
    throw new KeyturnError(
      'user-disabled',
      `The user "${username}" is locked, and Keyturn leaves it so. To undo that, run: ${cure};`,
    );
  }
  checkRequirements(likelyAccounts(ours, facts), database.tls);
}

/** The accounts that the server may choose for the worker's login. All of them, if that cannot be worked out. */
export function likelyAccounts(accounts: Account[], { clientHosts }: Facts): Account[] {
  const likely = accountsFor(accounts, clientHosts);
  return likely.length > 0 ? likely : accounts;
}
