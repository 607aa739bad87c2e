import { chmodSync, existsSync, mkdtempSync, rmSync, statfsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ensurePostgres } from '../../sandbox/programs/programs.js';

const MEMORY = '/dev/shm';
/** Several times what the servers of a run hold at once. A container often has only 64 MB there. */
const ROOM = 8 * 2 ** 30;

export default function setup() {
  ensurePostgres();
  // Each database program is initialised once in a run, and every server starts from a copy.
  const prepared = mkdtempSync(join(tmpdir(), 'keyturn-prepared-'));
  process.env.KEYTURN_PREPARED_DATA = prepared;

  // A data folder has a thousand files, which are copied and deleted many times faster in memory.
  const servers = hasRoomInMemory() && mkdtempSync(join(MEMORY, 'keyturn-servers-'));
  if (servers) {
    // Root's servers run as `nobody`.
    chmodSync(servers, 0o711);
    process.env.KEYTURN_SERVER_FOLDERS = servers;
  }
  return () => [prepared, servers].forEach((folder) => folder && rmSync(folder, { recursive: true, force: true }));
}

function hasRoomInMemory() {
  if (!existsSync(MEMORY)) return false;
  const { bavail, bsize } = statfsSync(MEMORY);
  return bavail * bsize >= ROOM;
}
