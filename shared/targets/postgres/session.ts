import pg from 'pg';
import type { Login } from '../../core/index.js';
import type { Located } from '../../schema/definition.js';
import { SECOND } from '../../schema/duration.js';
import { conceal } from '../../schema/outside-text.js';
import { closed, closeLater } from '../closing.js';
import { tlsOptions } from '../tls.js';
import { within } from '../within.js';
import { speedUpLogins } from './scram.js';

speedUpLogins();

const CONNECT_SECONDS = 5;
const QUERY_TIMEOUT = 7 * SECOND;
const CLOSE_TIMEOUT = SECOND;

/**
 * Run at the start of each transaction. The server's timeouts are shorter than ours, so a statement that we stopped
 * waiting for cannot commit later. `SET LOCAL` is safe through a connection pooler. It also overrides the role's own
 * settings, which could switch to another role or put hostile objects on the search path.
 */
const SAFEGUARDS = `
  SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
  SET LOCAL statement_timeout = '5s'; SET LOCAL lock_timeout = '3s';
  SET LOCAL idle_in_transaction_session_timeout = '5s';
  SET LOCAL ROLE NONE; SET LOCAL search_path = pg_catalog, pg_temp;`;

/**
 * One connection to the server, with a timeout on everything. It throws the driver's errors untranslated. This is not
 * the port's `Session`, which `change.ts` builds on top of it.
 */
export class Session {
  /** False after a login means that the server would have let anyone in. */
  wasAskedForPassword = false;
  /** True once the server has authenticated the login. It may still turn the connection away afterwards. */
  wasAuthenticated = false;
  /** How far a SCRAM exchange got. The server finishes one only for the right password. */
  scram: 'unused' | 'started' | 'finished' = 'unused';

  /** As the server announces it at login, such as "16.4 (Debian 16.4-1)". */
  version = '';
  /** What ended the connection while no query was running, if anything did. */
  endedBy: Error | undefined;

  private held: (() => Promise<unknown>) | undefined;

  /** Counts the queries that are still running, that have failed, or that may have changed the session's settings. */
  private blemishes = 0;

  private constructor(private readonly client: pg.Client) {}

  /** Without a password, the login stops when the server asks for one. */
  static async create(
    { host, port, dbname, tls, connectSeconds = CONNECT_SECONDS }: Located['database'],
    login: Pick<Login, 'username'> & Partial<Login>,
  ): Promise<Session> {
    conceal(login.password ?? '');
    await closed(login.username);
    const client = new pg.Client({
      host,
      port,
      database: dbname,
      user: login.username,
      password: () => {
        session.wasAskedForPassword = true;
        if (login.password === undefined) throw new Error('There is no password to send.');
        return login.password;
      },
      ssl: await tlsOptions(tls, host),
      application_name: 'keyturn',
      connectionTimeoutMillis: connectSeconds * SECOND,
      query_timeout: QUERY_TIMEOUT,
    });
    const session: Session = new Session(client);
    // Only note the error of a connection that breaks while idle. Its next query fails, and is handled there.
    client.on('error', (error) => (session.endedBy ??= error));
    client.connection.on('authenticationOk', () => (session.wasAuthenticated = true));
    client.connection.on('authenticationSASL', () => (session.scram = 'started'));
    client.connection.on('authenticationSASLFinal', () => (session.scram = 'finished'));
    client.connection.on('parameterStatus', (status: { parameterName: string; parameterValue: string }) => {
      if (status.parameterName === 'server_version') session.version = status.parameterValue;
    });
    return session;
  }

  /** Whether another job could not tell this connection from a new one. */
  get isAsNew(): boolean {
    return this.blemishes === 0 && !this.endedBy && this.client.getTransactionStatus() === 'I';
  }

  async connect(): Promise<void> {
    await (this.held?.() ?? this.client.connect());
  }

  /**
   * Connects, but holds back the startup message, which names the user and makes the server read the stored password.
   * `connect` sends it later, so a password that is set in between is the one that counts.
   */
  async hold(): Promise<void> {
    const connection = this.client.connection as pg.Connection & { startup(parameters: object): void };
    const startup = connection.startup.bind(connection);
    const reached = new Promise<object>((resolve) => (connection.startup = resolve));
    const connecting = this.client.connect();
    this.held = () => reached.then(startup).then(() => connecting);
    await Promise.race([reached, connecting]);
  }

  async select<Row extends pg.QueryResultRow>(sql: string): Promise<Row[]> {
    const results = await this.query(`BEGIN; ${SAFEGUARDS} ${sql}; COMMIT`);
    return (results as unknown as pg.QueryResult<Row>[]).at(-2)?.rows ?? [];
  }

  /** Whether a SQL condition is true. It adds no `SAFEGUARDS`, so outside a transaction the login's settings apply. */
  async holds(condition: string): Promise<boolean> {
    return (await this.query<{ holds: boolean | null }>(`SELECT ${condition} AS holds`)).rows[0]?.holds ?? false;
  }

  /**
   * Runs statements and leaves the transaction open, so nothing has changed yet if they fail. With `commitFirst`, the
   * same message first commits the previous transaction, which leaves other sessions almost no time in between.
   */
  async begin(sql: string, { commitFirst = false } = {}): Promise<void> {
    const durable = `SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'`;
    await this.query(`${commitFirst ? 'COMMIT; ' : ''}BEGIN READ WRITE; ${SAFEGUARDS} ${durable}; ${sql}`);
  }

  /** Like `begin`, for a transaction that writes nothing. A standby allows no other kind. */
  async beginReading(sql: string): Promise<void> {
    await this.query(`BEGIN READ ONLY; ${SAFEGUARDS} ${sql}`);
  }

  /**
   * Runs statements in the open transaction or, if there is none, with the login's own settings. Returns the rows of
   * the last SELECT.
   */
  async run<Row extends pg.QueryResultRow>(sql: string): Promise<Row[]> {
    this.blemishes++;
    const results = [await this.query<Row>(sql)].flat();
    return results.findLast(({ command }) => command === 'SELECT')?.rows ?? [];
  }

  async commit(): Promise<void> {
    await this.query('COMMIT');
  }

  async rollBack(): Promise<void> {
    await this.query('ROLLBACK');
  }

  private async query<Row extends pg.QueryResultRow>(sql: string): Promise<pg.QueryResult<Row>> {
    this.blemishes++;
    const result = await this.client.query<Row>(sql);
    this.blemishes--;
    return result;
  }

  /** Never fails, and does not wait for the server. */
  close(): Promise<void> {
    const { client } = this;
    closeLater(
      client.user ?? '',
      within(CLOSE_TIMEOUT, client.end()).then(() => client.connection.stream.destroy()),
    );
    return Promise.resolve();
  }
}
