/** Works on several credentials at once, without crowding any server. */
import pLimit, { type LimitFunction } from 'p-limit';

export const MOST_AT_ONCE = 24;
/** A rotation has two connections open, so a server sees at most twelve. */
export const MOST_FOR_A_SERVER = 6;

/**
 * Credentials of one group take turns, with at most `most` at work. One that is `alone` starts when all before it have
 * ended, and ends before the next starts. That is for an admin, whose password the others use.
 */
export type Group = { readonly name: string; readonly most: number } | 'alone';

export interface Parallelism {
  /** How many credentials in all, unless `--parallel` says otherwise. */
  readonly most: number;
  groupOf(id: string): Group;
}

/** Returns the results in the order of the ids. With `most: 1`, the work is done in that order too. */
export async function inParallel<Result>(
  ids: string[],
  parallelism: Parallelism,
  work: (id: string, index: number) => Promise<Result>,
): Promise<Result[]> {
  const overall = pLimit(parallelism.most);
  const limits = new Map<string, LimitFunction>();
  const results: Promise<Result>[] = [];
  for (const [index, id] of ids.entries()) {
    const group = parallelism.groupOf(id);
    if (group === 'alone' || parallelism.most === 1) {
      await Promise.all(results);
      results.push(Promise.resolve(await work(id, index)));
      continue;
    }
    const limit = limits.get(group.name) ?? pLimit(group.most);
    limits.set(group.name, limit);
    results.push(limit(() => overall(() => work(id, index))));
  }
  return Promise.all(results);
}
