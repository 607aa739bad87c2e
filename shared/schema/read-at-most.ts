import { closeSync, openSync, readSync } from 'node:fs';

/**
 * Reads a file, or returns undefined if it has more than `limit` bytes. It counts the bytes as it reads them, because a
 * pipe or a device has no size to ask for.
 */
export function readAtMost(path: string, limit: number): Buffer | undefined {
  const buffer = Buffer.alloc(limit + 1);
  const descriptor = openSync(path, 'r');
  try {
    let size = 0;
    while (size <= limit) {
      const count = readSync(descriptor, buffer, size, buffer.length - size, null);
      if (count === 0) return buffer.subarray(0, size);
      size += count;
    }
    return undefined;
  } finally {
    closeSync(descriptor);
  }
}
