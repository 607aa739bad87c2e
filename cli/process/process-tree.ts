/** A command that runs in a process group of its own, so that it can be ended together with all that it has started. */
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { setTimeout } from 'node:timers/promises';
import { SECOND } from '../../shared/schema/duration.js';
import { messageOf } from '../../shared/schema/errors.js';
import { liveProcesses } from './process-list.js';

const LOOK_EVERY = 50;

/**
 * Ends the group $1 if Keyturn dies without doing so, as it does on `kill -9`. The script waits for its input to close,
 * which only Keyturn holds open, and then gives the group $2 seconds.
 */
const GUARD = `read line; kill -TERM -$1 || exit; left=$2
while [ $left -gt 0 ]; do sleep 1; kill -0 -$1 || exit; left=$((left - 1)); done; kill -KILL -$1`;

/** The command's exit status as a shell would give it. Throws if it could not be started. */
export async function statusOf(child: ChildProcess): Promise<number> {
  const [status, signal] = (await once(child, 'exit').catch((error: unknown) => {
    throw new Error(`Cannot run ${child.spawnfile}: ${messageOf(error)}`);
  })) as [number | null, NodeJS.Signals];
  return status ?? 128 + constants.signals[signal];
}

export class ProcessTree {
  /** The exit status of the command itself. */
  readonly status: Promise<number>;
  private readonly child: ChildProcess;
  private readonly guard: ChildProcess | undefined;
  /** The processes that were last seen to belong to the command, each with its group. */
  private members = new Map<number, number>();
  private stopping: Promise<void> | undefined;

  constructor(
    [program = '', ...words]: string[],
    env: NodeJS.ProcessEnv,
    private readonly timeout: number,
  ) {
    this.child = spawn(program, words, { env, stdio: 'inherit', detached: true });
    this.status = statusOf(this.child);
    if (this.child.pid === undefined) return;
    const guardWords = ['-c', GUARD, 'keyturn-guard', String(this.child.pid), String(Math.ceil(timeout / SECOND))];
    const options = { env: { PATH: process.env.PATH }, detached: true };
    this.guard = spawn('/bin/sh', guardWords, { ...options, stdio: ['pipe', 'ignore', 'ignore'] });
    // An image without a shell has no guard. Keyturn is its first process there, and the rest end with it.
    this.guard.on('error', () => undefined);
  }

  get pid(): number | undefined {
    return this.child.pid;
  }

  /** Leaves running whatever is left, such as an agent that the command started. */
  letGo(): void {
    this.guard?.kill('SIGKILL');
  }

  /** Signals the command alone. A server's workers often take a signal in another sense than their parent does. */
  signal(signal: NodeJS.Signals): void {
    this.child.kill(signal);
  }

  /** Signals every process, and returns when all have ended. Those that are left after the timeout are killed. */
  stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<void> {
    return (this.stopping ??= this.end(signal));
  }

  signalAll(signal: NodeJS.Signals): void {
    const { pid } = this.child;
    if (pid === undefined || !this.isAlive(pid)) return;
    send(-pid, signal);
    for (const [member, group] of this.members) if (group !== pid) send(member, signal);
  }

  private async end(signal: NodeJS.Signals): Promise<void> {
    const { pid } = this.child;
    if (pid === undefined) return;
    for (const each of [signal, 'SIGKILL'] as const) {
      this.signalAll(each);
      const end = performance.now() + this.timeout;
      while (this.isAlive(pid) && performance.now() < end) await setTimeout(LOOK_EVERY);
    }
    this.letGo();
  }

  /** On Linux this also finds descendants that have left the group, and leaves out zombies. */
  private isAlive(pid: number): boolean {
    if (process.platform !== 'linux') return send(-pid, 0);
    const all = liveProcesses();
    const found = new Map<number, number>();
    for (let size = -1; size !== found.size;) {
      size = found.size;
      for (const { id, parent, group, session } of all)
        if (session === pid || this.members.has(id) || found.has(parent)) found.set(id, group);
    }
    this.members = found;
    return found.size > 0;
  }
}

/** Returns whether anything was there to get the signal. */
function send(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}
