/**
 * Shares one server's connections among the jobs of a run. The server, or the admin, may allow fewer than the jobs want
 * together, and a job must not fail for that. Least of all one that has changed its password and has yet to verify it.
 */
import { randomInt } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import type { Connections, Session } from '../../shared/core/index.js';
import { SECOND } from '../../shared/schema/duration.js';
import { hasCode, KeyturnError } from '../../shared/schema/errors.js';
import { SpareConnections } from '../../shared/targets/spare-connections.js';
import type { Wrapper } from '../../shared/targets/wrap-target.js';

const WAIT_FOR_ROOM = 15 * SECOND;

type Opener = () => Promise<Session | 'refused'>;

interface Job {
  /** How many it has open. */
  sessions: number;
  /** Set once it has sent a password. It closes the session that did. */
  giveUpSession?: () => Promise<void>;
}

export class ServerRoom {
  readonly spares = new SpareConnections(() => this.jobs > 1 && !this.isCrowded);
  private jobs = 0;
  /** Set once a job has found no room beside the others. From then on, the jobs take turns. */
  private isCrowded = false;
  /** The sessions that are open or being opened. */
  private sessions = 0;
  /** How many jobs have changed a password, and wait for room to verify it. They go first. */
  private verifying = 0;

  /** Counts a job for as long as it may have connections open. */
  during<Result>(job: () => Promise<Result>): Promise<Result> {
    this.jobs++;
    return job().finally(() => --this.jobs === 0 && this.spares.closeAll());
  }

  /** For the calls of one job. */
  wrapper(): Wrapper {
    const job: Job = { sessions: 0 };
    // Only a call that opens a session has something to discard.
    return (call, discard) =>
      discard ? (this.open(job, call as Opener) as ReturnType<typeof call>) : this.logIn(job, call);
  }

  private async logIn<Result>(job: Job, call: () => Promise<Result>): Promise<Result> {
    if (!job.giveUpSession) return this.whenThereIsRoom(call, () => job.sessions > 0 || this.verifying === 0);
    this.verifying++;
    // Every job could be holding a session while it waits for another connection, so each gives its own up.
    return this.whenThereIsRoom(call, () => true, job.giveUpSession).finally(() => this.verifying--);
  }

  /** The session that this returns may lose its connection to the verifying login. It connects again to set another password. */
  private async open(job: Job, opener: Opener): Promise<Session | 'refused'> {
    const first = await this.connect(job, opener);
    if (first === 'refused') return first;
    let [held, isGivenUp] = [first, false];
    const connected = async () => {
      const again = isGivenUp ? await this.connect(job, opener) : held;
      if (again === 'refused') throw new KeyturnError('password-refused', 'The user could not connect again.');
      isGivenUp = false;
      return (held = again);
    };
    return {
      ...first,
      close: () => held.close(),
      async setPassword(...parts) {
        const session = await connected();
        job.giveUpSession = () => ((isGivenUp = true), session.close());
        return session.setPassword(...parts);
      },
      connections:
        first.connections === 'unsupported'
          ? 'unsupported'
          : {
              ...first.connections,
              end: () => connected().then(({ connections }) => (connections as Connections).end()),
            },
      ...(first.preconnect && {
        preconnect: async (as) => {
          const logIn = await ((await connected()) as Required<Session>).preconnect(as);
          return (...parts) => this.logIn(job, () => logIn(...parts));
        },
      }),
    };
  }

  /** Opens a session when it is this job's turn, and counts it until it is closed. */
  private async connect(job: Job, opener: Opener): Promise<Session | 'refused'> {
    const attempt = async () => {
      this.sessions++;
      let opened: Session | 'refused' = 'refused';
      try {
        return (opened = await opener());
      } finally {
        if (opened === 'refused') this.sessions--;
      }
    };
    const session = await this.whenThereIsRoom(attempt, () => job.sessions > 0 || this.sessions + this.verifying === 0);
    if (session === 'refused') return session;
    job.sessions++;
    let closing: Promise<void> | undefined;
    return { ...session, close: () => (closing ??= session.close().finally(() => (this.sessions--, job.sessions--))) };
  }

  private async whenThereIsRoom<Result>(
    call: () => Promise<Result>,
    isOurTurn: () => boolean,
    giveUpSession?: () => Promise<void>,
  ): Promise<Result> {
    for (const end = Date.now() + WAIT_FOR_ROOM; ; await setTimeout(randomInt(10, 60))) {
      if (this.isCrowded && !isOurTurn() && Date.now() < end) continue;
      const hadCompany = this.jobs > 1;
      try {
        return await call();
      } catch (error) {
        const mayBeOurFault = hasCode(error, 'database-busy') && (hadCompany || this.jobs > 1);
        if (!mayBeOurFault || Date.now() > end) throw error;
        this.isCrowded = true;
        this.spares.closeAll();
        await giveUpSession?.();
      }
    }
  }
}
