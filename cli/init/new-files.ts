/** Writes files that must not exist yet: all of them, or none. */
import { closeSync, lstatSync, mkdirSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { messageOf } from '../../shared/schema/errors.js';
import { UsageError } from '../exit.js';

export function writeNewFiles(files: ReadonlyMap<string, string>): void {
  const created: string[] = [];
  try {
    for (const [path, text] of files) {
      mkdirSync(dirname(path), { recursive: true });
      // "wx" fails for a file that has appeared since the check, and for a link.
      const descriptor = openSync(path, 'wx');
      created.push(path);
      try {
        writeFileSync(descriptor, text);
      } finally {
        closeSync(descriptor);
      }
    }
  } catch (error) {
    for (const path of created) rmSync(path, { force: true });
    throw new Error(`Nothing was written: ${messageOf(error)}`, { cause: error });
  }
}

/** Throws if anything has this name, even a link that leads nowhere. */
export function refuseExisting(path: string, remedy: string): void {
  if (lstatSync(path, { throwIfNoEntry: false }))
    throw new UsageError(`${path} exists already, so nothing was written. ${remedy}`);
}
