import { randomBytes } from 'node:crypto';
import pLimit from 'p-limit';
import pg from 'pg';
import type { ChangeOptions, Login } from '../../core/index.js';
import { hasCode, KeyturnError } from '../../schema/errors.js';
import { conceal } from '../../schema/outside-text.js';
import type { SqlSession } from '../sql-target.js';
import { aliasesOf } from '../alias-names.js';
import { checkAliases, mirror, ourAliases, type Step } from './aliases.js';
import { creationSteps } from './create-aliases.js';
import { defendChange } from './defend-change.js';
import { statementError } from './errors.js';
import { scramVerifier } from './scram.js';
import { beginSteps, commitChange, type Outcome } from './transaction.js';
import { endSessions, listSessions, terminator } from './user-sessions.js';
import { changeableAliases, type ChangeContext } from './change-context.js';

const { escapeIdentifier: name, escapeLiteral: literal } = pg;

/** A GRANT CONNECT rewrites the database's row in the catalog, and of two at the same time one fails. */
const oneGrantAtATime = pLimit(1);

/**
 * Implements the port's `Session` on one PostgreSQL connection, for a user and its aliases. Each change of passwords is
 * one transaction.
 */
export function sqlSession(ctx: ChangeContext): SqlSession {
  const { session, definition, facts, actor } = ctx;
  const { username } = definition;
  const roles = facts.roles ?? [];
  const aliases = new Set(changeableAliases(ctx));
  let exists = facts.userExists;
  const logins = () => [username, ...aliases];
  const missingAliases = () => aliasesOf(username).filter((alias) => !aliases.has(alias));
  const fail = (error: unknown) => Promise.reject(statementError(error, definition));

  /**
   * Removes the password of every login but these. It does not use NOLOGIN, so that NOLOGIN on the user's role still
   * means that someone else disabled it.
   */
  const endAllBut = (...keptLogins: (string | undefined)[]): Step[] =>
    logins()
      .filter((role) => !keptLogins.includes(role))
      .map((role) => ({ role, sql: `ALTER ROLE ${name(role)} PASSWORD NULL` }));

  const passwordStep = async ({ username: role, password }: Login): Promise<Step> => ({
    role,
    sql: `ALTER ROLE ${name(role)} PASSWORD ${literal(await scramVerifier(password))}`,
  });

  /** The steps that must come before this login gets a password: create a missing user, and update the aliases. */
  function prepare(login: string): Step[] {
    const grant = facts.userCanConnect ? [] : [`GRANT CONNECT ON DATABASE ${name(facts.dbname)} TO ${name(username)}`];
    return [
      ...(exists ? [] : [`CREATE ROLE ${name(username)} LOGIN`, ...grant]).map((sql) => ({ sql, role: username })),
      ...(login === username ? [] : aliasesOf(username).flatMap((alias) => mirror(alias, roles, username))),
    ];
  }

  /**
   * Creates the aliases in a transaction of their own. They then remain if the change fails on a setting that the admin
   * may not copy, so a superuser can apply that setting to them.
   */
  async function createAliases(): Promise<void> {
    if (missingAliases().length === 0) return;
    await beginSteps(ctx, 'other', await creationSteps(ctx, missingAliases()));
    await session.commit();
    for (const alias of missingAliases()) aliases.add(alias);
  }

  /** Commits both lists in one transaction. `passwords` is run again if a session of the user could have undone it. */
  async function commit(setUp: Step[], passwords: Step[], options: ChangeOptions): Promise<Outcome> {
    const { confirmLease } = options;
    // An admin that may not end sessions still changes the password. `endSessions` reports the missing right later.
    const terminating = options.endsSessions && exists ? terminator(ctx, logins()) : undefined;
    const found = await terminating?.catch((error: unknown) => statementError(error, definition));
    const terminate = typeof found === 'string' ? found : undefined;
    const outcome = await commitChange(ctx, [...setUp, ...passwords], { confirmLease, terminate });
    if (outcome !== 'applied' && found instanceof KeyturnError && hasCode(outcome.unapplied, 'database-busy'))
      return { unapplied: new KeyturnError('database-busy', `${outcome.unapplied.message} ${found.message}`) };
    // The change is committed, so a failure to defend it is ignored. If a session has undone the change, the login that
    // verifies it will be refused.
    if (outcome === 'applied' && terminate)
      await defendChange(ctx, logins(), passwords, { confirmLease, terminate }).catch(() => undefined);
    return outcome;
  }

  return {
    lag: 0,
    close: () => session.close(),
    async setPassword(next, kept, options = {}) {
      for (const password of [next.password, kept?.password ?? '']) conceal(password);
      try {
        await options.confirmLease?.();
        if (next.username !== username) await createAliases().catch(fail);
      } catch (error) {
        return { unapplied: error as Error };
      }
      const keepsAll = kept !== undefined && kept.password === undefined;
      const passwords = [await passwordStep(next), ...(keepsAll ? [] : endAllBut(next.username, kept?.username))];
      const change = () => commit(prepare(next.username), passwords, options);
      const outcome = await (exists || facts.userCanConnect ? change() : oneGrantAtATime(change));
      if (outcome === 'applied') exists = true;
      return outcome;
    },
    overlap: {
      checkLogin: (login) => (login === username ? undefined : checkAliases(roles, username)),
      // An alias acts as the user's own role, and so needs nothing handed over.
      handOver: () => Promise.resolve(),
      async retire(kept, options = {}) {
        conceal(kept.password);
        if (actor === 'self' && ourAliases(roles, username).length > 0) {
          throw new KeyturnError(
            'admin-required',
            `Retiring the old login of "${username}" needs an admin. Declare one until that is done.`,
          );
        }
        await options.confirmLease?.();
        const outcome = await commit([], endAllBut(kept.username), options);
        if (outcome !== 'applied') throw outcome.unapplied;
      },
      async idleLogin() {
        if (actor === 'self') return username;
        if (aliases.size === 0) return aliasesOf(username)[0];
        const open = await listSessions(ctx, logins()).catch(fail);
        const use = (login: string) => open.filter((each) => each.login === login).length;
        return aliasesOf(username).reduce((idlest, alias) => (use(alias) < use(idlest) ? alias : idlest), username);
      },
    },
    async rehearse(current) {
      const alias = aliasesOf(username).find((each) => each !== current?.username);
      const next = definition.strategy === 'overlap' && alias ? alias : username;
      if (next !== username) checkAliases(roles, username);
      const steps = [
        ...(next === username ? [] : await creationSteps(ctx, missingAliases()).catch(fail)),
        ...prepare(next),
        await passwordStep({ username: next, password: randomBytes(24).toString('base64url') }),
        ...endAllBut(next),
      ];
      return (await import('./rehearsal.js')).rehearse(ctx, steps, current).catch(fail);
    },
    connections: {
      count: async () => (await listSessions(ctx, logins()).catch(fail)).length,
      end: () => endSessions(ctx, logins()).catch(fail),
    },
  };
}
