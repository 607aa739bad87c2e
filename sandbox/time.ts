import { setImmediate } from 'node:timers/promises';

/** Something that happens at a time: a schedule, a hidden message. */
export interface Timed {
  /** Starts whatever is due. */
  tick(): void;
  nextAt(): number | undefined;
}

/**
 * The sandbox's time. It runs like the real one, and jumps ahead when told to, but only while nothing is going on:
 * a jump under a running job would end its lease.
 */
export class Time {
  offset = 0;
  private readonly timed: Timed[] = [];
  private readonly tasks = new Set<Timed>();
  private isActing = false;
  private readonly running = new Set<Promise<unknown>>();

  now(): number {
    return Date.now() + this.offset;
  }

  watch(timed: Timed): void {
    this.timed.push(timed);
  }

  /** Has something happen once, later. */
  after(milliseconds: number, act: () => unknown): void {
    const at = this.now() + milliseconds;
    const task: Timed = {
      nextAt: () => at,
      tick: () => {
        // One at a time and in order, even if a jump has passed several.
        const isNext = !this.isActing && [...this.tasks].every((other) => (other.nextAt() ?? at) >= at);
        if (at > this.now() || !isNext) return;
        this.tasks.delete(task);
        this.isActing = true;
        void this.track(
          Promise.resolve()
            .then(act)
            .finally(() => (this.isActing = false)),
        );
      },
    };
    this.tasks.add(task);
  }

  tick(): void {
    for (const each of [...this.tasks, ...this.timed]) each.tick();
  }

  /** Marks work that `idle` waits for. */
  track<Result>(work: Promise<Result>): Promise<Result> {
    const done = () => this.running.delete(ended);
    const ended: Promise<unknown> = work.then(done, done);
    this.running.add(ended);
    return work;
  }

  async idle(): Promise<void> {
    do {
      await Promise.all(this.running);
      await setImmediate();
      this.tick();
    } while (this.running.size > 0);
  }

  async jumpTo(time: number): Promise<void> {
    await this.idle();
    this.offset += Math.max(0, Math.ceil(time - this.now()));
    await this.idle();
  }

  /** Skips from one timed thing to the next until `done`. False if `limit` passed first. */
  async runUntil(done: () => boolean, limit: number): Promise<boolean> {
    const end = this.now() + limit;
    await this.idle();
    while (!done()) {
      if (this.now() >= end) return false;
      await this.jumpTo(Math.min(end, ...[...this.tasks, ...this.timed].map((each) => each.nextAt() ?? Infinity)));
    }
    return true;
  }
}
