/** One connection to one node, with a time limit on everything. It never reconnects, and never sends a command twice. */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, isIP, type Socket } from 'node:net';
import * as tls from 'node:tls';
import type { Address, Login } from '../../core/index.js';
import type { TlsSettings } from '../../schema/definition.js';
import { SECOND } from '../../schema/duration.js';
import type { KeyturnError } from '../../schema/errors.js';
import { conceal } from '../../schema/outside-text.js';
import { loginFailure } from '../login-failure.js';
import { networkError } from '../network-error.js';
import { tlsOptions } from '../tls.js';
import { commandError } from './errors.js';
import { decode, encode, ErrorReply, type Reply } from './protocol.js';

/** A definition's `database` is one. */
export interface Endpoint extends Address {
  readonly tls: TlsSettings;
  /** The time for connecting, and again for each command. */
  readonly connectSeconds?: number | undefined;
  /** A second name that the certificate may have, besides `tls.serverName` or else `host`. */
  readonly otherName?: string | undefined;
}

/** What this process calls its connections, so that it can leave them out when it lists a user's sessions. */
export const OWN_NAME = `keyturn-${randomBytes(6).toString('hex')}`;

const ANSWER_SECONDS = 4;
/** Enough for a list of some 100,000 clients. */
const LONGEST_REPLY = 64 * 1024 * 1024;

export class Connection {
  /** Who has logged in. */
  username = 'default';
  private readonly waiting: { resolve(reply: Reply): void; reject(error: Error): void }[] = [];
  private unread = { chunks: [] as Buffer[], length: 0, needs: 1 };
  private failure: KeyturnError | undefined;
  /** With TLS 1.3, a refusal of our certificate arrives after the handshake, in place of the first answer. */
  private hasAnswered = false;

  private constructor(
    readonly address: Address,
    private readonly settings: TlsSettings,
    private readonly socket: Socket,
    private readonly limit: number,
  ) {
    socket.on('data', (chunk: Buffer) => this.receive(chunk));
    socket.on('error', (error) => this.fail(error));
    socket.on('close', () => this.fail(Object.assign(new Error('the connection has ended'), { code: 'ECONNRESET' })));
  }

  /** Connects and logs in. `refused` is a wrong password, an unknown user or a disabled one: the server does not say. */
  static async open(endpoint: Endpoint, login: Login): Promise<Connection | 'refused'> {
    const connection = await Connection.reach(endpoint);
    try {
      if ((await connection.authenticate(login)) === 'accepted') return connection;
    } catch (error) {
      connection.close();
      throw error;
    }
    connection.close();
    return 'refused';
  }

  /** Connects and verifies the certificate. Nothing has been sent when this returns. */
  static async reach(endpoint: Endpoint): Promise<Connection> {
    const { host, port, connectSeconds = ANSWER_SECONDS } = endpoint;
    const secure = await secureOptions(endpoint);
    const socket = secure ? tls.connect({ ...secure, host, port }) : connect({ host, port });
    const connection = new Connection({ host, port }, endpoint.tls, socket.setNoDelay(), connectSeconds * SECOND);
    const timer = setTimeout(() => {
      const hint = socket.connecting ? '' : '; if this port has no TLS, set tls: disable';
      socket.destroy(new Error(`no answer within ${connectSeconds} s${hint}`));
    }, connection.limit);
    try {
      await once(socket, secure ? 'secureConnect' : 'connect');
      return connection;
    } catch (error) {
      throw loginFailure(error, endpoint);
    } finally {
      clearTimeout(timer);
    }
  }

  /** The IP address that the host's name led to. */
  get remoteAddress(): string | undefined {
    return this.socket.remoteAddress;
  }

  /** May be repeated, to become another user. After a refusal, the connection is still whoever it was. */
  async authenticate({ username, password }: Login): Promise<'accepted' | 'refused'> {
    const auth = ['AUTH', username, conceal(password)];
    // HELLO names the connection, and needs no right. It goes in the same packet, so the session is never seen unnamed.
    this.socket.cork();
    const answer = this.attempt(...auth);
    void this.attempt('HELLO', '2', 'SETNAME', OWN_NAME).catch(() => undefined);
    this.socket.uncork();

    const reply = await answer;
    if (reply instanceof ErrorReply && reply.kind === 'WRONGPASS') return 'refused';
    if (reply !== 'OK') throw this.errorFor(reply instanceof ErrorReply ? reply : new ErrorReply('not OK'), auth);
    this.username = username;
    return 'accepted';
  }

  /** Sends a command, and throws if the server refuses it. */
  async send(...words: string[]): Promise<Reply> {
    const reply = await this.attempt(...words);
    if (reply instanceof ErrorReply) throw this.errorFor(reply, words);
    return reply;
  }

  /**
   * Sends a command, and returns the server's refusal as an `ErrorReply`. It throws only if there was no answer. Nobody
   * knows then whether the command ran, and the connection is closed.
   */
  attempt(...words: string[]): Promise<Reply> {
    if (this.failure) return Promise.reject(this.failure);
    const timer = setTimeout(() => this.fail(new Error(`no answer within ${this.limit / SECOND} s`)), this.limit);
    const reply = new Promise<Reply>((resolve, reject) => this.waiting.push({ resolve, reject }));
    this.socket.write(encode(words));
    return reply.finally(() => clearTimeout(timer));
  }

  errorFor(reply: ErrorReply, words: readonly string[]): KeyturnError {
    return commandError(reply, words, this);
  }

  /** Never fails or waits, and may be repeated. Commands that are still unanswered throw. */
  close(): void {
    if (this.failure) return;
    this.rejectAll(new Error('it did not answer in time'));
    this.socket.destroySoon();
    this.socket.unref();
  }

  private receive(chunk: Buffer): void {
    const { unread } = this;
    this.hasAnswered = true;
    unread.chunks.push(chunk);
    unread.length += chunk.length;
    try {
      if (unread.length > LONGEST_REPLY) throw new Error('the answer is too long');
      while (this.unread.length >= this.unread.needs) this.takeReply(Buffer.concat(this.unread.chunks));
    } catch (error) {
      this.fail(error);
    }
  }

  private takeReply(bytes: Buffer): void {
    const parsed = decode(bytes);
    const rest = 'needs' in parsed ? bytes : bytes.subarray(parsed.end);
    this.unread = { chunks: [rest], length: rest.length, needs: 'needs' in parsed ? parsed.needs : 1 };
    if ('needs' in parsed) return;
    const asker = this.waiting.shift();
    if (asker) return asker.resolve(parsed.reply);
    // A server that turns a client away says why before it is asked anything.
    if (parsed.reply instanceof ErrorReply) this.failure ??= this.errorFor(parsed.reply, ['AUTH']);
    throw new Error('it answered before it was asked');
  }

  private fail(cause: unknown): void {
    this.rejectAll(cause);
    this.socket.destroy();
  }

  private rejectAll(cause: unknown): void {
    this.failure ??= (this.hasAnswered ? networkError : loginFailure)(cause, { ...this.address, tls: this.settings });
    for (const asker of this.waiting.splice(0)) asker.reject(this.failure);
  }
}

/** Runs `act`, and then closes the connection. */
export async function using<Result>(
  connection: Connection,
  act: (connection: Connection) => Promise<Result>,
): Promise<Result> {
  try {
    return await act(connection);
  } finally {
    connection.close();
  }
}

async function secureOptions({ tls: settings, host, otherName }: Endpoint): Promise<tls.ConnectionOptions | false> {
  const options = await tlsOptions(settings, host);
  if (!options) return false;
  const name = settings.serverName ?? host;
  return {
    ...options,
    ...(isIP(name) === 0 && { servername: name }),
    checkServerIdentity(_, certificate) {
      const mismatch = tls.checkServerIdentity(name, certificate);
      return otherName !== undefined && !tls.checkServerIdentity(otherName, certificate) ? undefined : mismatch;
    },
  };
}
