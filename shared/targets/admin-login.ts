import type { Login, SecretStore } from '../core/index.js';
import { loginIn, parseFields } from '../secret-format/value.js';
import { MINUTE } from '../schema/duration.js';
import { hasCode, KeyturnError } from '../schema/errors.js';
import { conceal } from '../schema/outside-text.js';

/** Admin logins by secret, kept between jobs. */
export type AdminCache = Map<string, { login: Login; until: number }>;

const CACHE_FOR = 5 * MINUTE;

/** The admin's user name and password. Nothing else in its secret is read: the definition says where to connect. */
export class AdminLogin {
  /** `otherRefusals` is the engine's fact of that name. */
  constructor(
    readonly secret: string,
    private readonly store: Pick<SecretStore, 'read'>,
    private readonly cache: AdminCache,
    private readonly otherRefusals = '',
  ) {}

  /**
   * Tries the cached login, then the secret's current version, then its pending version. The pending one is tried
   * because the admin's own password may be in the middle of a rotation.
   */
  async connect<Session>(attempt: (login: Login) => Promise<Session | 'refused'>): Promise<Session> {
    const cached = this.cache.get(this.secret);
    const tried: Login[] = [];
    for (const source of ['cache', 'current', 'pending'] as const) {
      const fresh = cached && cached.until > Date.now() ? cached.login : undefined;
      const login = source === 'cache' ? fresh : await this.read(source);
      if (!login || tried.some((old) => old.username === login.username && old.password === login.password)) continue;
      tried.push(login);
      // A login that fails for any reason is dropped from the cache, so that a corrected secret is read at once.
      const session = await attempt(login).catch((error: unknown) => {
        this.forget();
        throw error;
      });
      if (session === 'refused') {
        this.forget();
        continue;
      }
      const until = source === 'cache' && cached ? cached.until : Date.now() + CACHE_FOR;
      if (source !== 'pending') this.cache.set(this.secret, { login, until });
      return session;
    }
    throw new KeyturnError(
      'admin-refused',
      `The database refuses the admin password in ${this.secret}. Unless the admin is being rotated just now, ` +
        `store its working password there. ${this.otherRefusals}`.trim(),
    );
  }

  /** Reads the secret's current login anew, for a caller that passes it on and cannot tell whether it was refused. */
  readCurrent(): Promise<Login | undefined> {
    return this.read('current');
  }

  /**
   * Drops the cached login. Callers also use this when the admin logged in but failed a later check, because the
   * operator is then likely to correct its secret.
   */
  forget(): void {
    this.cache.delete(this.secret);
  }

  private async read(version: 'current' | 'pending'): Promise<Login | undefined> {
    const stored = await this.store.read(this.secret, version).catch((error: unknown) => {
      throw hasCode(error, 'secret-missing') ? new KeyturnError('admin-secret-invalid', error.message) : error;
    });
    const { username, password } = loginIn(parseFields(stored?.text ?? '') ?? {});
    if (username && password) return { username, password: conceal(password) };
    if (version === 'pending') return undefined;
    throw new KeyturnError(
      'admin-secret-invalid',
      `The admin secret ${this.secret} does not hold a login. Store JSON with "username" and "password" in it.`,
    );
  }
}
