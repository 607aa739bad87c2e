/**
 * A lock that lets one process at a time work on a document. Each process creates a file named after its id, and then
 * looks for other files. If two arrive at once, at least one sees the other and backs off. The file of a dead process
 * is ignored, so nobody has to wait for a lease to expire or race to break a stale lock.
 */
import { randomInt } from 'node:crypto';
import {
  existsSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { digest } from '../../shared/job/digest.js';
import { MINUTE, SECOND } from '../../shared/schema/duration.js';
import { KeyturnError } from '../../shared/schema/errors.js';

const WAIT_FOR = 15 * MINUTE;
/**
 * How often the holder touches its file. For a process on another machine or in another container, the file's
 * modification time is the only sign that it is alive.
 */
const HEARTBEAT = 5 * SECOND;
const SILENT_FOR = MINUTE;

const MACHINE = digest([hostname(), existsSync('/proc/self/ns/pid') && readlinkSync('/proc/self/ns/pid')]);

/** The files of the locks that this process holds. Its own tasks share one file name, and must take turns too. */
const heldHere = new Set<string>();

export interface MachineLock {
  /** Whether the previous holder died, or was presumed dead, without releasing the lock. */
  readonly wasTakenOver: boolean;
  /** What earlier holders, now dead, had written to their `noteFile`. */
  readonly leftNotes: string[];
  /** A file for the holder to write to. Whatever it holds when the holder ends is in the next holder's `leftNotes`. */
  readonly noteFile: string;
  /** False once another process has presumed this one dead, which happens if it is frozen in another container. */
  isHeld(): boolean;
  /** Makes the lock last while this child process lives too, since a child keeps running if its parent is killed. */
  shareWith(pid: number): void;
  release(): void;
}

export async function lockOnMachine(folder: string, key: string): Promise<MachineLock> {
  for (const end = Date.now() + WAIT_FOR; Date.now() < end; await setTimeout(randomInt(20, 120))) {
    const lock = tryLockOnMachine(folder, key);
    if (lock) return lock;
  }
  throw new KeyturnError(
    'store-failed',
    `Another keyturn process has been working on ${key} for too long. Its id is in ${folder}.`,
  );
}

/** Takes the lock without waiting. Undefined if another process holds it, or is trying to take it just now. */
export function tryLockOnMachine(folder: string, key: string): MachineLock | undefined {
  const fileOf = (pid: number) => join(folder, [key, MACHINE, pid, startOf(pid) ?? ''].join('+'));
  const own = fileOf(process.pid);
  const others = () => filesOf(folder, key).filter((file) => file !== own);
  if (heldHere.has(own) || others().some(isAlive)) return undefined;
  writeFileSync(own, '', { mode: 0o600 });
  // This list is checked only once. A holder that was presumed dead and wakes up after the check still loses the lock.
  const dead = others();
  if (dead.some(isAlive)) {
    rmSync(own, { force: true });
    return undefined;
  }

  const leftNotes = dead.map((file) => (existsSync(file) ? readFileSync(file, 'utf8') : '')).filter(Boolean);
  for (const file of dead) rmSync(file, { force: true });
  const files = [own];
  heldHere.add(own);
  const heartbeat = setInterval(() => existsSync(own) && utimesSync(own, new Date(), new Date()), HEARTBEAT).unref();
  return {
    wasTakenOver: dead.length > 0,
    leftNotes,
    noteFile: own,
    isHeld: () => existsSync(own),
    shareWith(pid) {
      const file = fileOf(pid);
      writeFileSync(file, '', { mode: 0o600 });
      files.push(file);
    },
    release() {
      clearInterval(heartbeat);
      heldHere.delete(own);
      for (const file of files) if (!statSync(file, { throwIfNoEntry: false })?.size) rmSync(file, { force: true });
    },
  };
}

/** Takes the lock away from its holder, alive or not. That holder's `isHeld` is false from then on. */
export function breakLockOnMachine(folder: string, key: string): void {
  for (const file of filesOf(folder, key)) {
    rmSync(file, { force: true });
    heldHere.delete(file);
  }
}

function filesOf(folder: string, key: string): string[] {
  return readdirSync(folder)
    .filter((name) => name.startsWith(`${key}+`))
    .map((name) => join(folder, name));
}

function isAlive(file: string): boolean {
  const [machine, pid, start] = file.split('+').slice(-3);
  if (machine !== MACHINE) return isRecent(statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0);
  if (start) return startOf(Number(pid)) === start;
  try {
    return process.kill(Number(pid), 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}

/**
 * Whether a heartbeat is recent. One far in the future came from a wrong clock, and must not hold the lock until then.
 */
function isRecent(at: number): boolean {
  return Date.now() - at < SILENT_FOR && at - Date.now() < WAIT_FOR;
}

/**
 * When a live process started, on systems that have /proc. The id alone does not identify a process, since ids are
 * reused.
 */
function startOf(pid: number): string | undefined {
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8')
      .replace(/^.*\) /s, '')
      .split(' ');
    return fields[0] === 'Z' ? undefined : fields[19];
  } catch {
    return undefined;
  }
}
