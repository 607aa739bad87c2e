import { connect, type Socket } from 'node:net';
import mysql2, { type Connection, type RowDataPacket, type SslOptions } from 'mysql2/promise';
import type { Login } from '../../core/index.js';
import type { Located } from '../../schema/definition.js';
import { SECOND } from '../../schema/duration.js';
import { conceal } from '../../schema/outside-text.js';
import { cachedBySettings } from '../tls.js';
import { within } from '../within.js';
import { errorNumber } from './errors.js';

const CONNECT_SECONDS = 5;
const QUERY_TIMEOUT = 7 * SECOND;
const CLOSE_TIMEOUT = SECOND;
/** Our connections' idle timeout. It overrides the server's own, because a job may leave one idle for minutes. */
export const IDLE_SECONDS = 3600;

/** Each object is reused, because the driver caches parsed certificates per object. */
const sslOf = cachedBySettings((pem): SslOptions => ({ ...pem, rejectUnauthorized: true, verifyIdentity: true }));

/**
 * One connection to the server, with a timeout on everything. It throws the driver's errors untranslated. This is not
 * the port's `Session`, which `change.ts` builds on top of it.
 */
export class Session {
  private hasLostReply = false;

  private constructor(
    private readonly connection: Connection,
    private readonly socket: Socket,
  ) {}

  /** Connects without selecting a database, because a new user has no right to any yet. */
  static async open(
    { host, port, tls, connectSeconds = CONNECT_SECONDS }: Located['database'],
    login: Login,
  ): Promise<Session> {
    conceal(login.password);
    const name = tls.serverName ?? host;
    const ssl = tls.mode === 'disable' ? undefined : await sslOf(tls);
    // The driver checks the certificate against `host`. For an IP address it leaves the check to Node, which reads the
    // expected name from the socket's `_host`.
    const socket = Object.assign(connect({ host, port, noDelay: true }), { _host: name });
    try {
      const connection = await mysql2.createConnection({
        stream: socket,
        host: name,
        port,
        user: login.username,
        password: login.password,
        ssl,
        // Without TLS, a first login has to fetch the server's public key, although nothing can verify that key.
        allowPublicKeyRetrieval: tls.mode === 'disable',
        flags: ['-LOCAL_FILES'],
        charset: 'utf8mb4',
        connectTimeout: connectSeconds * SECOND,
      });
      // Ignore the error of a connection that breaks while idle. Its next query fails, and is handled there.
      connection.on('error', () => undefined);
      return new Session(connection, socket);
    } catch (error) {
      socket.destroy();
      throw error;
    }
  }

  get localAddress(): string {
    return this.socket.localAddress ?? '';
  }

  /** False once the connection has ended, or once we have given up waiting for the reply to a statement. */
  get isUsable(): boolean {
    return !this.hasLostReply && !this.socket.destroyed;
  }

  /**
   * Sets the server's timeouts shorter than ours, so that a statement cannot take effect after its job has given up on
   * it. Also clears the SQL mode, which decides how quoted text is read, so call this before sending any. MariaDB's
   * ALTER USER ignores the lock timeouts and obeys `max_statement_time`, which is in a comment that MySQL skips.
   */
  async safeguard(): Promise<void> {
    await this.query(
      `SET SESSION sql_mode = '', lock_wait_timeout = 3, innodb_lock_wait_timeout = 3, net_read_timeout = 5,
        wait_timeout = ${IDLE_SECONDS}, autocommit = 1, sql_quote_show_create = 1 /*M! , max_statement_time = 5 */`,
    );
  }

  /** Sends nothing unless the session `isUsable`, so that no statement queues behind one that timed out. */
  async query<Row>(sql: string): Promise<Row[]> {
    if (!this.isUsable) throw Object.assign(new Error('the connection has ended'), { code: 'ECONNRESET' });
    try {
      const [rows] = await this.connection.query<RowDataPacket[]>({ sql, timeout: QUERY_TIMEOUT });
      return rows as Row[];
    } catch (error) {
      this.hasLostReply ||= errorNumber(error) === undefined;
      throw error;
    }
  }

  /** Never fails, and never waits long for a server that has gone silent. */
  async close(): Promise<void> {
    await within(CLOSE_TIMEOUT, this.connection.end());
    this.socket.end().unref();
  }
}

export function literal(text: string): string {
  return mysql2.escape(text);
}
