/** What the jobs of one run learn about the servers that they share: that one is silent, or that they have filled it. */
import { randomInt } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import type { Target } from '../../shared/core/index.js';
import { SECOND } from '../../shared/schema/duration.js';
import { hasCode, type KeyturnError } from '../../shared/schema/errors.js';
import { wrapTarget, type Wrapper } from '../../shared/targets/wrap-target.js';

/** One time-out may be bad luck. When this many credentials in a row have had one, the server counts as silent. */
const SILENT_AFTER = 2;
const SILENT_FOR = 30 * SECOND;
const WAIT_FOR_ROOM = 15 * SECOND;

interface Silence {
  /** The credentials that have timed out since the database last answered. */
  readonly timedOut: Set<string>;
  readonly error: KeyturnError;
  readonly until: number;
}

export class ServerWatch {
  private jobs = 0;
  /** By the database's key. */
  private readonly silences = new Map<string, Silence>();

  /** Counts a job for as long as it may have connections open. */
  during<Result>(job: () => Promise<Result>): Promise<Result> {
    this.jobs++;
    return job().finally(() => this.jobs--);
  }

  /** On a silent server the target's logins fail at once, unless `mustTry` says that there is too much at stake. */
  guard(id: string, target: Target, mustTry: () => boolean): Target {
    const database = id.replace(/\/.*/s, '');
    const wrap: Wrapper = async (call) => {
      const silence = this.silences.get(database);
      if (silence && silence.timedOut.size >= SILENT_AFTER && silence.until > Date.now() && !mustTry())
        throw silence.error;
      return this.whenThereIsRoom(() => this.noting(id, database, call));
    };
    return { ...wrapTarget(target, wrap), explainRefusal: (...parts) => wrap(() => target.explainRefusal(...parts)) };
  }

  /** The admin or the server may allow fewer connections than this run's jobs want together. */
  private async whenThereIsRoom<Result>(call: () => Promise<Result>): Promise<Result> {
    for (const end = Date.now() + WAIT_FOR_ROOM; ; await setTimeout(randomInt(30, 200))) {
      const hadCompany = this.jobs > 1;
      try {
        return await call();
      } catch (error) {
        if (!hasCode(error, 'database-busy') || !(hadCompany || this.jobs > 1) || Date.now() > end) throw error;
      }
    }
  }

  private async noting<Result>(id: string, database: string, call: () => Promise<Result>): Promise<Result> {
    const started = Date.now();
    try {
      const result = await call();
      this.silences.delete(database);
      return result;
    } catch (error) {
      // A server that refuses the connection costs no time, so each credential may as well try it.
      if (hasCode(error, 'database-unreachable') && Date.now() - started > SECOND) {
        const timedOut = new Set(this.silences.get(database)?.timedOut).add(id);
        this.silences.set(database, { timedOut, error, until: Date.now() + SILENT_FOR });
      }
      throw error;
    }
  }
}
