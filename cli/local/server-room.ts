/**
 * Shares one server's connections among the jobs of a run. The server, or the admin, may allow fewer than the jobs want
 * together, and a job must not fail for that. Least of all one that has changed its password and has yet to verify it.
 */
import { randomInt } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import type { Session } from '../../shared/core/index.js';
import { SECOND } from '../../shared/schema/duration.js';
import { hasCode } from '../../shared/schema/errors.js';
import { SpareConnections } from '../../shared/targets/spare-connections.js';
import type { Wrapper } from '../../shared/targets/wrap-target.js';

const WAIT_FOR_ROOM = 15 * SECOND;

export class ServerRoom {
  readonly spares = new SpareConnections(() => this.jobs > 1 && !this.isCrowded);
  private jobs = 0;
  /** Set once a job has found no room beside the others. From then on, the jobs take turns. */
  private isCrowded = false;
  /** The sessions that are open or being opened. */
  private readonly sessions = new Set<object>();
  /** How many jobs have changed a password, and wait for room to verify it. They go first. */
  private verifying = 0;

  /** Counts a job for as long as it may have connections open. */
  during<Result>(job: () => Promise<Result>): Promise<Result> {
    this.jobs++;
    return job().finally(() => --this.jobs === 0 && this.spares.closeAll());
  }

  /** For the calls of one job. */
  wrapper(): Wrapper {
    /** The job's session, once it has sent a password. */
    let spent: Session | undefined;
    let own = 0;

    const login = async <Result>(call: () => Promise<Result>): Promise<Result> => {
      if (!spent) return this.whenThereIsRoom(call, () => own > 0 || this.verifying === 0);
      this.verifying++;
      // Every job could be holding a session while it waits for another connection, so each gives its own up.
      return this.whenThereIsRoom(call, () => true, spent).finally(() => this.verifying--);
    };

    const watched = (session: Session, place: object): Session => {
      const preconnect = session.preconnect?.bind(session);
      let closing: Promise<void> | undefined;
      const result: Session = {
        ...session,
        close: () => (closing ??= session.close().finally(() => (this.sessions.delete(place), own--))),
        setPassword: (...parts) => ((spent = result), session.setPassword(...parts)),
        ...(preconnect && {
          async preconnect(as) {
            const logIn = await preconnect(as);
            return (...parts) => login(() => logIn(...parts));
          },
        }),
      };
      own++;
      return result;
    };

    const open = async <Result>(call: () => Promise<Result>): Promise<Result> => {
      const place = {};
      const attempt = () =>
        (this.sessions.add(place), call()).catch(
          (error: Error) => (this.sessions.delete(place), Promise.reject(error)),
        );
      const opened = await this.whenThereIsRoom(attempt, () => own > 0 || this.sessions.size + this.verifying === 0);
      if (opened !== 'refused') return watched(opened as Session, place) as Result;
      this.sessions.delete(place);
      return opened;
    };

    // Only a call that opens a session has something to discard.
    return (call, discard) => (discard ? open(call) : login(call));
  }

  private async whenThereIsRoom<Result>(
    call: () => Promise<Result>,
    isOurTurn: () => boolean,
    dispensable?: Session,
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
        await dispensable?.close();
      }
    }
  }
}
