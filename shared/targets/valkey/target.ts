/** A user of Valkey or Redis, changed through an admin or by itself. `change.ts` has the order of a change. */
import type { Alignment, ExplainOptions, Session, Target } from '../../core/index.js';
import { realmOf } from '../../schema/definition-facts.js';
import type { Located } from '../../schema/definition.js';
import { hasCode } from '../../schema/errors.js';
import type { AdminLogin } from '../admin-login.js';
import { adminItself } from '../refusals.js';
import { asAdmin, asUser, withAccess } from './access.js';
import { alignNodes } from './align.js';
import { coordinatesOf } from './coordinates.js';
import { inspectOnHost } from './inspect.js';
import { logIn } from './login.js';
import { questions } from './questions.js';
import { startSession } from './session.js';

export function valkeyTarget(definition: Located, admin: AdminLogin | undefined): Target {
  const { username, database } = definition;

  async function openAsAdmin(through: AdminLogin): Promise<Session> {
    const access = await asAdmin(definition, through);
    try {
      if (access.host.username === username) throw adminItself(username);
      return await startSession(access);
    } catch (error) {
      access.host.close();
      through.forget();
      throw error;
    }
  }

  async function openAsUser(password: string): Promise<Session | 'refused'> {
    // A second change in one session, such as a roll-back, finds the other nodes with the password of the first.
    const sent: string[] = [];
    const access = await asUser(definition, password, () => Promise.resolve(sent));
    return access === 'refused' ? access : startSession(access, (next) => sent.unshift(next));
  }

  async function explainRefusal({ mustLook }: ExplainOptions = {}): Promise<'password' | 'user-missing'> {
    if (!admin) return 'password';
    try {
      const user = await withAccess(definition, admin, { password: undefined }, (access) =>
        inspectOnHost(access.host, definition),
      );
      return user ? 'password' : 'user-missing';
    } catch (error) {
      if (hasCode(error, 'admin-refused') && !mustLook) return 'password';
      throw error;
    }
  }

  function align(alignment: Alignment): Promise<string[]> {
    let earlier: Promise<string[]> | undefined;
    const otherPasswords = () => (earlier ??= alignment.earlierPasswords());
    const own = { password: alignment.current.password, otherPasswords };
    return withAccess(definition, admin, own, (access) => alignNodes(access, alignment));
  }

  return {
    account: `${username} at ${realmOf(database)}`,
    username,
    coordinates: coordinatesOf(definition),
    aliases: undefined,
    clone: undefined,
    provider: undefined,
    changer: admin
      ? { by: 'admin', open: () => openAsAdmin(admin) }
      : { by: 'self', open: openAsUser, fallback: 'unsupported' },
    login: (login) => logIn(database, login, admin),
    explainRefusal,
    lockoutLimit: 'unsupported',
    // A server runs a command as it reads it, and has no transaction that could be left waiting.
    hasOpenChange: 'unsupported',
    alignNodes: align,
    ...questions(definition, admin),
  };
}
