/** Judges a password: whether it logs in, why it does not, and whether that may yet change. */
import type { ExplainOptions, Login } from '../../core/index.js';
import type { Located } from '../../schema/definition.js';
import { hasCode, KeyturnError } from '../../schema/errors.js';
import type { AdminLogin } from '../admin-login.js';
import { aliasesOf } from '../alias-names.js';
import type { Access } from './access.js';
import { Connection } from './connection.js';
import { userMissing } from './errors.js';
import { noMajority, reachesMajority } from './majority.js';
import { requireAdmitted } from './restrictions.js';
import { isChangeRunning } from './user-sessions.js';
import { loginsOf, readUsers, sourceOf } from './users.js';

export class Logins {
  private lastRefused: { readonly username: string; readonly lacksMechanism: boolean } | undefined;

  constructor(
    private readonly access: Access,
    private readonly definition: Located,
    private readonly admin: AdminLogin | undefined,
  ) {}

  /**
   * With `mustLast`, a password is accepted only once no election can roll it back. The core promotes a password that
   * is accepted, and ends others because of it.
   */
  async attempt(login: Login, { mustLast }: { mustLast: boolean }): Promise<'accepted' | 'refused'> {
    const answer = await this.access.asUser(login);
    if (!(answer instanceof Connection)) {
      this.lastRefused = { username: login.username, lacksMechanism: answer.lacksMechanism };
      return 'refused';
    }
    this.lastRefused = undefined;
    if (await answer.useOnce(async (primary) => !mustLast || reachesMajority(primary))) return 'accepted';
    throw new KeyturnError(
      'password-pending',
      `${noMajority(answer)}. A password of "${login.username}" logs in there, and an election could still undo it, ` +
        'so Keyturn does not rely on it yet. Look at the other members. A reset does not wait for them.',
    );
  }

  async explainRefusal({ mustLook }: ExplainOptions = {}): Promise<'password' | 'user-missing'> {
    const { admin, definition, lastRefused } = this;
    const primary = await (admin && this.access.asAdmin(admin))?.catch((error: unknown) => {
      if (mustLook || !hasCode(error, 'admin-refused')) throw error;
    });
    try {
      if (primary) {
        const users = await readUsers(primary, definition);
        if (!users.own && definition.create) return 'user-missing';
        if (!users.own) throw userMissing(definition.username, sourceOf(definition), primary.address);
        const refused = loginsOf(users).find(({ user }) => user === (lastRefused ?? definition).username);
        // An alias that someone has dropped is created again by the next change.
        if (!refused) return 'password';
        await requireAdmitted(primary, refused);
      }
      if (lastRefused?.lacksMechanism) throw noMechanism(lastRefused.username);
      return 'password';
    } finally {
      primary?.close();
    }
  }

  /**
   * A write that an earlier primary took can come back if that member is elected again. That is ruled out once a
   * majority has a write of the present primary, which makes one as soon as it is elected.
   */
  async hasOpenChange(ownPassword: string | undefined): Promise<boolean | 'refused'> {
    const primary = await this.openAsAnyone(ownPassword);
    if (!primary) return 'refused';
    return primary.useOnce(
      async () =>
        (await isChangeRunning(primary, this.definition)) ||
        !(await reachesMajority(primary, await primary.helloNow())),
    );
  }

  private async openAsAnyone(password: string | undefined): Promise<Connection | undefined> {
    const { admin, definition } = this;
    try {
      if (admin) return await this.access.asAdmin(admin);
    } catch (error) {
      if (password === undefined || !hasCode(error, 'admin-refused', 'admin-secret-invalid')) throw error;
    }
    if (password === undefined) return undefined;
    for (const username of [definition.username, ...(admin ? aliasesOf(definition.username) : [])]) {
      const answer = await this.access.asUser({ username, password });
      if (answer instanceof Connection) return answer;
    }
    return undefined;
  }
}

function noMechanism(username: string): KeyturnError {
  return new KeyturnError(
    'login-denied',
    `"${username}" has no SCRAM mechanism that the server allows. Compare the user's mechanisms with ` +
      "the server's authenticationMechanisms.",
  );
}
