/**
 * Logs in as the user. A server may lock an account after refused logins. Where it does, the password is first compared
 * with the hash that the admin can read, so that a wrong one is never sent.
 */
import type { Login, LoginOptions } from '../../core/index.js';
import type { Located } from '../../schema/definition.js';
import { hasCode } from '../../schema/errors.js';
import { conceal } from '../../schema/outside-text.js';
import { likelyAccounts, limitOf, PASSWORD_ERRORS, readAccounts, type Account, type Facts } from './accounts.js';
import { ACCESS_DENIED, accountLimitIn, errorNumber, limitError, loginError } from './errors.js';
import { Session } from './session.js';
import { matchesAny } from './stored-password.js';
import { checkRequirements, unmetRequirement } from './tls-requirement.js';
import { engineOf } from './version.js';

/** What the admin sees of the user. */
export interface AdminView {
  readonly facts: Facts;
  readonly accounts: Account[];
}

export interface LoginAids {
  readonly view?: AdminView | undefined;
  /** Told how many refused logins lock the account. Leave it out if that is not needed, which can save a query. */
  readonly noteLockoutLimit?: ((limit: number) => void) | undefined;
}

export async function readView(session: Session, facts: Facts, username: string): Promise<AdminView> {
  return { facts, accounts: await readAccounts(session, facts, username) };
}

export async function logIn(
  database: Located['database'],
  as: Login,
  { wasRefused, mustGetIn }: LoginOptions = {},
  { view, noteLockoutLimit }: LoginAids = {},
): Promise<'accepted' | 'refused'> {
  conceal(as.password);
  const { limit, isRight } = view ? judge(view, as.password) : {};
  if (limit !== undefined) noteLockoutLimit?.(limit);
  if (limit !== Infinity && (isRight === false || (wasRefused && !isRight))) return 'refused';

  let session: Session | undefined;
  try {
    session = await Session.open(database, as);
    await firstStatements(session, limit === undefined ? noteLockoutLimit : undefined);
    return 'accepted';
  } catch (error) {
    if (errorNumber(error) === ACCESS_DENIED) {
      if (view) checkRefusal(view, database, as.password);
      return 'refused';
    }
    const reached = accountLimitIn(error, view?.facts.connectionsPerUser);
    if (reached && mustGetIn && reached.kind !== 'full') throw limitError(error, reached, database, as.username);
    if (reached) return 'accepted';
    const failure = loginError(error, database, as.username);
    // To hide which names exist, the server may answer for an unknown user as for an account that cannot log in. The
    // admin saw no account, so this is an ordinary refusal.
    if (view?.accounts.length === 0 && hasCode(failure, 'login-denied', 'user-disabled')) return 'refused';
    throw failure;
  } finally {
    await session?.close();
  }
}

/** Throws if it was not the password that the server refused, but the connection's TLS or its client certificate. */
function checkRefusal({ facts, accounts }: AdminView, { tls }: Located['database'], password: string): void {
  const possible = likelyAccounts(accounts, facts);
  checkRequirements(possible, tls);
  const isRight = ({ requirement, passwords }: Account) =>
    ['X509', 'SPECIFIED'].includes(requirement.type) && matchesAny(passwords, password);
  if (possible[0] && possible.every(isRight)) throw unmetRequirement(possible[0]);
}

/**
 * Works out from the accounts how many refused logins lock the user, and whether the password is right. The password is
 * compared only if there is a limit. `isRight` is undefined if the stored hashes do not give one answer.
 */
function judge({ facts, accounts }: AdminView, password: string): { limit?: number; isRight?: boolean | undefined } {
  if (accounts.length === 0) return { limit: Infinity };
  const possible = likelyAccounts(accounts, facts);
  const limit = Math.min(...possible.map(({ lockoutLimit }) => lockoutLimit));
  if (limit === Infinity) return { limit };
  const [first, ...rest] = possible.map(({ passwords }) => matchesAny(passwords, password));
  return { limit, isRight: rest.every((each) => each === first) ? first : undefined };
}

/**
 * Runs at least one statement, because a server may accept an expired password and then refuse every statement. Also
 * finds the lockout limit, if `noteLockoutLimit` is given.
 */
async function firstStatements(session: Session, noteLockoutLimit: LoginAids['noteLockoutLimit']): Promise<void> {
  const [row] = await session.query<{ version: string; passwordErrors?: number }>(
    `SELECT VERSION() AS version ${PASSWORD_ERRORS}`,
  );
  const engine = engineOf(row?.version ?? '');
  if (!noteLockoutLimit) return;
  if (engine === 'MariaDB') return noteLockoutLimit(limitOf(row?.passwordErrors));
  // The password is already proved, so a failure of this statement is ignored.
  const [own] = await session.query<object>('SHOW CREATE USER CURRENT_USER()').catch(() => []);
  if (own) noteLockoutLimit(limitIn(String(Object.values(own)[0])));
}

/**
 * Reads the lockout limit from SHOW CREATE USER. The server locks only if both FAILED_LOGIN_ATTEMPTS and
 * PASSWORD_LOCK_TIME are set. The account's name and comment are removed first, since either could contain those words.
 */
function limitIn(createUser: string): number {
  const [options = ''] = createUser
    .replace(/`(?:[^`]|``)*`|"(?:[^"]|"")*"|'(?:[^'\\]|\\.)*'/gs, '')
    .split(' ATTRIBUTE ');
  const attempts = /FAILED_LOGIN_ATTEMPTS (\d+)/.exec(options)?.[1];
  return /PASSWORD_LOCK_TIME (?!0)/.test(options) ? limitOf(Number(attempts)) : Infinity;
}
