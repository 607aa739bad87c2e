/** The SQL that sets passwords. After each list, `next` and `kept` work and nothing else does; a repeat is harmless. */
import { createHash } from 'node:crypto';
import type { Kept } from '../../core/ports.js';
import type { Account } from './accounts.js';
import { literal } from './session.js';

/** `ifAllowed` is a precaution, left out if a password policy refuses it. */
export type Statement = string | { readonly ifAllowed: string };

export interface Dialect {
  create(account: string, next: string): string;
  /** For the logged-in account, which may know of no other. */
  changeOwn(next: string, old: string): string;
  change(accounts: Account[], next: string, kept: Kept | undefined): Statement[];
  retire(accounts: Account[], kept: Kept): Statement[];
}

function alter(accounts: Account[], clause: string): string {
  return `ALTER USER ${accounts.map(({ sql }) => `${sql} ${clause}`).join(', ')}`;
}

/** MySQL takes the password itself, and writes `<secret>` for it in its logs. It keeps each account's plugin. */
export const MYSQL: Dialect = {
  create: (account, next) => `CREATE USER ${account} IDENTIFIED BY ${literal(next)}`,
  changeOwn: (next, old) => `ALTER USER USER() IDENTIFIED BY ${literal(next)} REPLACE ${literal(old)}`,
  change(accounts, next, kept) {
    const set = `IDENTIFIED BY ${literal(next)}`;
    // The second password goes first, so that once `next` logs in there is nothing left to do.
    if (!kept) return [...discard(accounts), alter(accounts, set)];
    return [...makePrimary(accounts, kept), alter(accounts, `${set} RETAIN CURRENT PASSWORD`)];
  },
  retire: (accounts, kept) => [...makePrimary(accounts, kept), ...discard(accounts)],
};

/**
 * RETAIN keeps whichever password is the primary, and DISCARD drops the other. Where there are two, `kept` may be the
 * second, so it is set again first. A password history refuses that; we then go on only if it was the last that we set.
 */
function makePrimary(accounts: Account[], kept: Kept): Statement[] {
  const unsure = accounts.filter((account) => account.hasSecondPassword);
  const sql = alter(unsure, `IDENTIFIED BY ${literal(kept.password)}`);
  return unsure.length === 0 ? [] : [kept.isNewest ? { ifAllowed: sql } : sql];
}

function discard(accounts: Account[]): string[] {
  return accounts.some((account) => account.hasSecondPassword) ? [alter(accounts, 'DISCARD OLD PASSWORD')] : [];
}

/** MariaDB would log a password in plain text, so it gets hashes. Each statement says all that is to work. */
export const MARIADB: Dialect = {
  create: (account, next) => `CREATE USER ${account} ${via(next)}`,
  changeOwn: (next) => `SET PASSWORD = ${hashOf(next)}`,
  change: (accounts, next, kept) => [alter(accounts, via(next, ...(kept ? [kept.password] : [])))],
  retire: (accounts, kept) => [alter(accounts, via(kept.password))],
};

function via(...passwords: string[]): string {
  return `IDENTIFIED VIA ${passwords.map((password) => `mysql_native_password USING ${hashOf(password)}`).join(' OR ')}`;
}

function hashOf(password: string): string {
  const once = createHash('sha1').update(password).digest();
  return `'*${createHash('sha1').update(once).digest('hex').toUpperCase()}'`;
}
