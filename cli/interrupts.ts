import { EXIT } from './exit.js';
import type { Output } from './output.js';

/**
 * Handles Ctrl-C while work is under way. If this process is changing a password, the first Ctrl-C lets it finish, so
 * that the stored password works afterwards.
 */
export class Interrupts {
  /** Once it is set, no more work may start. */
  hasCome = false;
  private readonly working: string[] = [];

  constructor(
    private readonly output: Output,
    private readonly isMidChange: () => boolean,
  ) {}

  during<Done>(id: string, work: Promise<Done>): Promise<Done> {
    if (this.working.push(id) === 1) process.on('SIGINT', this.hear).on('SIGTERM', this.hear);
    return work.finally(() => {
      this.working.splice(this.working.indexOf(id), 1);
      if (this.working.length === 0) process.off('SIGINT', this.hear).off('SIGTERM', this.hear);
    });
  }

  private readonly hear = (): void => {
    if (this.hasCome || !this.isMidChange()) process.exit(EXIT.interrupted);
    this.hasCome = true;
    const ids = [...new Set(this.working)].join(', ');
    this.output.warn(`Finishing ${ids} first. Press Ctrl-C again to stop now; the next run then finishes it.`);
  };
}
