/** Answers Terraform's `backend "http"` on loopback, for whoever has this run's password. */
import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { explain, KeyturnError, type FailureCode } from '../../shared/schema/errors.js';
import type { Output } from '../output.js';
import { familyOf, isAnyAlive } from '../process/process-list.js';
import { parseLockInfo, type StateLock } from './state-lock.js';
import { MOST_STATE_MEBIBYTES, type StateStore } from './state-store.js';

const USERNAME = 'keyturn';
/** Terraform tries again after a 500, which any other failure gets, and gives up at once after one of these. */
const FINAL: Partial<Record<FailureCode, number>> = { 'request-invalid': 400, 'value-vetoed': 400, 'lease-lost': 409 };

interface Reply {
  readonly status: number;
  readonly body?: string | undefined;
}

export class StateServer {
  /** The command's process. The lock lasts while it lives, even if Keyturn is killed. */
  commandPid: number | undefined;
  private readonly password = randomBytes(32).toString('base64url');
  /** Requests are answered one at a time, so that two writes cannot pass each other. */
  private queue: Promise<unknown> = Promise.resolve();
  private lastProblem = '';
  /** The command's processes at the time when the lock was taken. Terraform is one of them. */
  private lockers: number[] = [];
  private readonly server = createServer((request, response) => {
    const reply = this.isAllowed(request) ? this.enqueue(request) : Promise.resolve<Reply>({ status: 401 });
    void reply.then(({ status, body }) =>
      response.writeHead(status, { 'content-type': 'application/json', connection: 'close' }).end(body),
    );
  });

  constructor(
    private readonly store: StateStore,
    private readonly lock: StateLock,
    private readonly output: Output,
  ) {}

  /** Whether the lock is held, and the Terraform that took it may still be alive. */
  get isTerraformAtWork(): boolean {
    return this.lock.id !== undefined && isAnyAlive(this.lockers);
  }

  /** Returns the variables that fill an empty `backend "http" {}`. */
  async listen(): Promise<Record<string, string>> {
    await once(this.server.listen(0, '127.0.0.1'), 'listening');
    const address = `http://127.0.0.1:${(this.server.address() as AddressInfo).port}/state`;
    return {
      ...{ TF_HTTP_ADDRESS: address, TF_HTTP_LOCK_ADDRESS: address, TF_HTTP_UNLOCK_ADDRESS: address },
      ...{ TF_HTTP_USERNAME: USERNAME, TF_HTTP_PASSWORD: this.password },
      // These are the defaults. A pipeline that once kept its state in GitLab may still set others.
      ...{ TF_HTTP_UPDATE_METHOD: 'POST', TF_HTTP_LOCK_METHOD: 'LOCK', TF_HTTP_UNLOCK_METHOD: 'UNLOCK' },
    };
  }

  /** Takes no more requests, and returns when a write that has arrived whole is finished. */
  async close(): Promise<void> {
    this.server.close();
    this.server.closeAllConnections();
    await this.queue;
  }

  private isAllowed({ headers }: IncomingMessage): boolean {
    const hash = (text: string) => createHash('sha256').update(text).digest();
    const expected = `Basic ${Buffer.from(`${USERNAME}:${this.password}`).toString('base64')}`;
    return timingSafeEqual(hash(headers.authorization ?? ''), hash(expected));
  }

  private async enqueue(request: IncomingMessage): Promise<Reply> {
    try {
      const body = await bodyOf(request);
      const reply = this.queue.then(() => this.answer(request, body));
      this.queue = reply.catch(() => undefined);
      return await reply;
    } catch (cause) {
      const { code, message } = explain(cause);
      // Terraform shows only the status, so the cause is printed here.
      this.tell(message, () => this.output.error(message, { code }));
      return { status: FINAL[code] ?? 500 };
    }
  }

  private async answer({ method, url = '' }: IncomingMessage, body: string): Promise<Reply> {
    switch (method) {
      case 'GET': {
        const state = await this.store.read();
        return { status: state === undefined ? 404 : 200, body: state };
      }
      case 'POST':
        return this.write(body, new URL(url, 'http://127.0.0.1').searchParams.get('ID'));
      case 'LOCK':
        return this.takeLock(body);
      case 'UNLOCK':
        await this.lock.free(parseLockInfo(body)?.ID);
        return { status: 200 };
      default:
        return { status: 405 };
    }
  }

  private async write(state: string, lockId: string | null): Promise<Reply> {
    if (lockId !== null && this.lock.id !== undefined && lockId !== this.lock.id)
      throw new KeyturnError('lease-lost', 'The state was not written, because another run has the lock now.');
    await this.store.write(state, (pid) => this.lock.shareWith(pid));
    return { status: 200 };
  }

  private async takeLock(body: string): Promise<Reply> {
    const info = parseLockInfo(body);
    if (!info) throw new KeyturnError('request-invalid', 'The request for the lock has no valid ID.');
    // Look before the lock is taken, which may be slow. Once the command has ended, its children cannot be found.
    const lockers = this.commandPid === undefined ? [] : familyOf(this.commandPid);
    const refusal = await this.lock.take(info);
    if (!refusal) {
      this.lockers = lockers;
      if (this.commandPid !== undefined) this.lock.shareWith(this.commandPid);
      return { status: 200 };
    }
    const { holder, reason } = refusal;
    const advice = `If the run that has it is dead, run: keyturn state -- tofu force-unlock ${holder.ID}`;
    const message = `${reason}${holder.Who ? ` It belongs to ${holder.Who}.` : ''} ${advice}`;
    this.tell(message, () => this.output.warn(`warning: ${message}`));
    return { status: 423, body: JSON.stringify(holder) };
  }

  /** Terraform repeats a request that fails, and the same cause need not be printed each time. */
  private tell(problem: string, print: () => void): void {
    if (problem !== this.lastProblem) print();
    this.lastProblem = problem;
  }
}

async function bodyOf(request: IncomingMessage): Promise<string> {
  const { 'content-length': length = 0, 'content-md5': checksum } = request.headers;
  if (Number(length) > MOST_STATE_MEBIBYTES * 2 ** 20)
    throw new KeyturnError('request-invalid', `The state is larger than the limit of ${MOST_STATE_MEBIBYTES} MiB.`);
  const body = await buffer(request).catch(() => undefined);
  if (!body || (checksum && checksum !== createHash('md5').update(body).digest('base64')))
    throw new KeyturnError('request-invalid', 'A request did not arrive whole, so nothing was written.');
  return body.toString();
}
