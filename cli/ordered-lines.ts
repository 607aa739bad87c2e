/** Keeps the lines of tasks that run at once in the order of the tasks. */
import { AsyncLocalStorage } from 'node:async_hooks';

type Print = () => void;

const current = new AsyncLocalStorage<(print: Print) => void>();

/** Prints now, unless the calling task has to wait for the tasks before it. */
export function printInOrder(print: Print): void {
  (current.getStore() ?? ((now: Print) => now()))(print);
}

export function isInOrderedTask(): boolean {
  return current.getStore() !== undefined;
}

export class OrderedLines {
  /** The first task that has not ended. It prints at once. */
  private first = 0;
  private readonly waiting = new Map<number, Print[]>();
  private readonly ended = new Set<number>();

  /** Tasks are numbered from 0, with no gaps. */
  async task<Result>(index: number, work: () => Promise<Result>): Promise<Result> {
    const lines: Print[] = [];
    this.waiting.set(index, lines);
    try {
      return await current.run((print) => (index <= this.first ? print() : void lines.push(print)), work);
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
