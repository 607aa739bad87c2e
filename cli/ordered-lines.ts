/** Keeps the lines of tasks that run at once in the order of the tasks. */

type Print = () => void;

export class OrderedLines {
  /** The first task that has not ended. It prints at once. */
  private first = 0;
  private readonly waiting = new Map<number, Print[]>();
  private readonly ended = new Set<number>();

  /** Tasks are numbered from 0, with no gaps. Each must pass all its printing to `inTurn`. */
  async task<Result>(index: number, work: (inTurn: (print: Print) => void) => Promise<Result>): Promise<Result> {
    const lines: Print[] = [];
    this.waiting.set(index, lines);
    try {
      return await work((print) => (index <= this.first ? print() : void lines.push(print)));
    } finally {
      this.ended.add(index);
      while (this.ended.delete(this.first)) this.release(++this.first);
    }
  }

  /** For a process that is about to exit: what has been done must be reported. */
  readonly flush = (): void => {
    for (const index of [...this.waiting.keys()].sort((a, b) => a - b)) this.release(index);
  };

  private release(index: number): void {
    for (const print of this.waiting.get(index)?.splice(0) ?? []) print();
  }
}
