import type { Clock, Random } from '../job/ports.js';
import { SECOND } from '../schema/duration.js';

/**
 * Secrets Manager allows 50 writes a second, and a rotation needs two. This leaves a little for other callers, and
 * for writes that happen to fall close together.
 */
const ROTATIONS_PER_SECOND = 23.5;
/** The fewest rotations a second that a worker gets. When very many workers are allowed, few are ever busy at once. */
const LEAST_SHARE = 2;
const CALM_AFTER = 3 * SECOND;
const FIRST_PAUSE = 100;
const LONGEST_PAUSE = 4 * SECOND;

/**
 * Keeps a worker within its share of Secrets Manager's write quota, and slows it further if it is throttled anyway.
 *
 * Staging and promoting share that quota, but only staging is paced. A job that has not staged yet harms nobody by
 * waiting, while a job that waits to promote leaves an outdated password in its secret.
 */
export class StagingPace {
  private readonly interval: number;
  private nextAt = 0;
  private pause = 0;
  private until = 0;

  constructor(
    private readonly clock: Clock,
    private readonly random: Random,
    workers = 1,
  ) {
    this.interval = SECOND / Math.max(LEAST_SHARE, ROTATIONS_PER_SECOND / workers);
  }

  slowDown(): void {
    const now = this.clock.now();
    this.pause = now < this.until ? Math.min(LONGEST_PAUSE, this.pause * 2) : FIRST_PAUSE;
    this.until = now + CALM_AFTER;
  }

  async wait(): Promise<void> {
    const now = this.clock.now();
    // An idle worker may save up half a turn, so that the gap between two batches wastes less of its share. With more,
    // the workers' bursts would meet and be throttled.
    const turn = Math.max(this.nextAt, now - this.interval / 2);
    this.nextAt = turn + this.interval;
    const extra = now < this.until ? this.pause / 2 + this.random.below(this.pause / 2) : 0;
    if (turn > now || extra > 0) await this.clock.sleep(Math.max(0, turn - now) + extra);
  }
}
