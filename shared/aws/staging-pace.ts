import type { Clock, Random } from '../core/ports.js';
import { SECOND } from '../schema/duration.js';

const CALM_AFTER = 10 * SECOND;
const FIRST_PAUSE = 250;
const LONGEST_PAUSE = 4 * SECOND;

/**
 * Staging and promoting share one quota. When it runs out, staging holds back: a job that has not staged yet harms
 * nobody by waiting, while one that waits to promote leaves its secret stale.
 */
export class StagingPace {
  private pause = 0;
  private until = 0;

  constructor(
    private readonly clock: Clock,
    private readonly random: Random,
  ) {}

  slowDown(): void {
    const now = this.clock.now();
    this.pause = now < this.until ? Math.min(LONGEST_PAUSE, this.pause * 2) : FIRST_PAUSE;
    this.until = now + CALM_AFTER;
  }

  async wait(): Promise<void> {
    if (this.clock.now() < this.until) await this.clock.sleep(this.pause / 2 + this.random.below(this.pause / 2));
  }
}
