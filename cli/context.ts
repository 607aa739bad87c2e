import { closest } from 'fastest-levenshtein';
import type { Answer, Report } from '../shared/core/index.js';
import { readConfig } from '../shared/schema/config-file.js';
import { configWarnings } from '../shared/schema/config-warnings.js';
import { FAILURES, type FailureCode } from '../shared/schema/errors.js';
import type { Command } from '../shared/schema/job.js';
import type { Attribution } from '../shared/schema/requester.js';
import type { Backend } from './backend.js';
import { EXIT, statusFor, UsageError, worstOf } from './exit.js';
import { conditionsOf, type Condition } from './health.js';
import { Interrupts } from './interrupts.js';
import { localBackend } from './local/local-backend.js';
import { OrderedLines } from './ordered-lines.js';
import { Output } from './output.js';
import { inParallel } from './parallel.js';

export interface GlobalOptions {
  readonly config?: string;
  readonly stack?: string;
  readonly json?: boolean;
  readonly parallel?: number;
}

/** What every command is given: the backend, the output, and the steps that commands share. */
export class Context {
  private constructor(
    readonly backend: Backend,
    readonly output: Output,
    private readonly interrupts: Interrupts,
    private readonly mostAtOnce: number | undefined,
  ) {}

  static async open({ config: file = 'keyturn.yaml', stack, json = false, parallel }: GlobalOptions): Promise<Context> {
    const config = stack === undefined ? readConfig(file) : undefined;
    const output = new Output(json);
    for (const warning of config ? configWarnings(config) : []) output.warn(`warning: ${file}: ${warning}`);
    const backend = config?.store
      ? localBackend(config, config.store, file)
      : await (await import('./deployed-backend.js')).deployedBackend(stack ?? config?.aws?.stackName ?? 'Keyturn');
    return new Context(backend, output, new Interrupts(output, () => backend.isMidChange()), parallel);
  }

  /** The credentials with these ids, or all. With `databases`, a database's key stands for its credentials. */
  async select(names: string[] | 'all', { databases = false } = {}): Promise<string[]> {
    const known = await this.backend.credentials();
    if (names === 'all') return known;
    const isUnknown = (name: string) => !known.some((id) => id === name || id.startsWith(`${name}/`));
    const members = databases && names.some(isUnknown) ? await this.backend.memberships.list() : [];
    const ids = names.flatMap((name) => {
      const found = known.filter((id) => id === name || (databases && id.startsWith(`${name}/`)));
      if (found.length > 0 || members.some(({ member }) => member.startsWith(`${name}/`))) return found;
      throw new UsageError(
        `There is no credential ${name}.${known.length > 0 ? ` Did you mean ${closest(name, known)}?` : ''}`,
      );
    });
    return [...new Set(ids)];
  }

  /** Runs `work` for one id after another, prints any error and goes on. Returns the worst exit status. */
  async forEach(ids: string[], work: (id: string) => Promise<number>): Promise<number> {
    const statuses: number[] = [];
    for (const id of ids) statuses.push(await this.attempt(id, work));
    return worstOf(statuses);
  }

  /** The same for several credentials at once. Each gets a context of its own, which prints in the order of the ids. */
  async forEachAtOnce(ids: string[], work: (own: Context, id: string) => Promise<number>): Promise<number> {
    if (ids.length < 2) return this.forEach(ids, (id) => work(this, id));
    const lines = new OrderedLines();
    const working = new Set<string>();
    let done = 0;
    const usual = await this.backend.parallel();
    const all = inParallel(ids, { ...usual, most: this.mostAtOnce ?? usual.most }, (id, index) => {
      working.add(id);
      const task = lines.task(index, (inTurn) => {
        const own = new Context(this.backend, new Output(this.output.isJson, inTurn), this.interrupts, 1);
        return own.attempt(id, () => work(own, id));
      });
      // A task may also wait outside `finish`, and a signal must not end the process then with lines still held back.
      return this.interrupts.during(id, task).finally(() => (working.delete(id), done++));
    });
    const progress = () => {
      const [oldest] = working;
      return `${done} of ${ids.length} done; working on ${oldest}${working.size > 1 ? ` and ${working.size - 1} more` : ''}`;
    };
    process.on('exit', lines.flush);
    const statuses = await this.output.progress(progress, all).finally(() => process.off('exit', lines.flush));
    return this.interrupts.hasCome ? EXIT.interrupted : worstOf(statuses);
  }

  private async attempt(id: string, work: (id: string) => Promise<number>): Promise<number> {
    if (this.interrupts.hasCome) return EXIT.interrupted;
    return work(id).catch((error: unknown) => {
      this.output.failure(error, id);
      return statusFor(error);
    });
  }

  /** Who asks, and why, for a command that the history records. */
  async attribution(reason: string | undefined): Promise<Attribution> {
    return { requestedBy: await this.backend.requester(), reason };
  }

  /** Submits a command, then prints and delivers its events. */
  submit(id: string, command: Command): Promise<Answer & { hasReloaded: boolean }> {
    return this.act(id, this.backend.submit(id, command));
  }

  /** Prints the work's events, runs its reloads, and delivers the events. The result has the failures of all three. */
  async act<Done extends Report>(id: string, work: Promise<Done>): Promise<Done & { hasReloaded: boolean }> {
    const done = await this.perform(id, work);
    const reloaded = await this.reload(id, { waits: true, printsEvents: true });
    // What the job said of the consumers is out of date once they have been reloaded.
    const own = done.failures.filter(({ lane }) => !reloaded || lane !== 'refresh');
    const failures = [...own, ...(reloaded ?? []), ...(await this.sendEvents(id, true))];
    return { ...done, failures, hasReloaded: reloaded !== undefined };
  }

  /** Prints the work's events, and leaves their delivery to the caller. */
  async perform<Done extends Report>(id: string, work: Promise<Done>): Promise<Done> {
    const done = await this.finish(id, work);
    for (const event of done.events) this.output.event(event);
    return done;
  }

  /** Runs the reloads that are owed, and then `onEvent`. `get` and `run` keep their stdout free of events. */
  async deliver(id: string, { waits = true, printsEvents = true } = {}): Promise<Report['failures']> {
    return [...((await this.reload(id, { waits, printsEvents })) ?? []), ...(await this.sendEvents(id, waits))];
  }

  /** Returns the consumers' failures afterwards, or undefined if this process has reloaded nothing. */
  private async reload(
    id: string,
    { waits, printsEvents }: { waits: boolean; printsEvents: boolean },
  ): Promise<Report['failures'] | undefined> {
    const outcome = await this.finish(id, Promise.resolve(this.backend.reload?.(id, { waits })));
    if (outcome === 'left')
      this.output.warn(`${id}: another run is in its reload command. It reloads again, or else "keyturn apply" does.`);
    if (typeof outcome !== 'object') return undefined;
    if (printsEvents) for (const event of outcome.events) this.output.event(event);
    return outcome.failures;
  }

  private async sendEvents(id: string, waits: boolean): Promise<Report['failures']> {
    const outcome = await this.finish(id, this.backend.deliver(id, { waits }));
    if (outcome !== 'left') return outcome;
    this.output.warn(
      `${id}: another run is in its onEvent command. It sends this event next, or else "keyturn apply" does.`,
    );
    return [];
  }

  /** The credential's health conditions, according to its stored state. */
  async conditions(id: string): Promise<Condition[]> {
    return conditionsOf(await this.backend.entry(id), this.backend.kind);
  }

  private finish<Done>(id: string, work: Promise<Done>): Promise<Done> {
    return this.interrupts.during(
      id,
      this.output.progress(() => `Working on ${id}`, work),
    );
  }

  /**
   * Prints the failures, and returns the exit status. Waiting for RDS or ECS does not count as a failure. Nor does a
   * replica that a reset could not visit, since the password has been replaced.
   */
  report(id: string, { failures }: Pick<Answer, 'failures'>): number {
    const warnings = failures.filter(({ code }) => code === 'sessions-remain');
    for (const { message, code } of warnings) this.output.warn(`warning: ${id}: ${message} (${code})`);
    // A change that still waits is not current yet, and on a local store nothing goes on with it by itself.
    const isStuck = (code: FailureCode) =>
      code === 'replica-lagging' || (code === 'database-unsettled' && this.backend.kind === 'local');
    const isOnItsWay = (code: FailureCode) => FAILURES[code] === 'patient' && !isStuck(code);
    const real = failures.filter((each) => !isOnItsWay(each.code) && !warnings.includes(each));
    for (const { message, code, retryAt, lane } of real) {
      const next =
        this.backend.kind === 'local' ? ' The next "keyturn apply" goes on from here.' : ' The service keeps trying.';
      this.output.error(`${message}${retryAt !== undefined && lane === 'change' ? next : ''}`, { code, subject: id });
    }
    return real.length > 0 ? EXIT.failed : EXIT.done;
  }
}
