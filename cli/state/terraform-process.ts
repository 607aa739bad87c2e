/**
 * Runs the command of `keyturn state`, and sees to it that it hears each signal exactly once. At the first, Terraform
 * finishes what it is doing and saves its state. At a second it stops dead, and may lose track of what it has created.
 */
import { spawn } from 'node:child_process';
import { setTimeout } from 'node:timers/promises';
import { MINUTE } from '../../shared/schema/duration.js';
import { ProcessTree, statusOf } from '../process/process-tree.js';

const FROM_KEYBOARD = ['SIGINT', 'SIGQUIT'] as const;
const OTHERS = ['SIGTERM', 'SIGHUP', 'SIGUSR1', 'SIGUSR2'] as const;

export interface TerraformProcess {
  readonly pid: number | undefined;
  readonly status: Promise<number>;
}

/** `isLocked` says whether a Terraform is in the middle of its work. */
export function startTerraform(command: string[], env: NodeJS.ProcessEnv, isLocked: () => boolean): TerraformProcess {
  const hasTerminal = [process.stdin, process.stdout, process.stderr].some(({ isTTY }) => isTTY);
  return hasTerminal ? onTerminal(command, env) : inPipeline(command, env, isLocked);
}

/** The command stays in Keyturn's process group, so that it can ask questions. The terminal sends it Ctrl-C. */
function onTerminal([program = '', ...words]: string[], env: NodeJS.ProcessEnv): TerraformProcess {
  const child = spawn(program, words, { env, stdio: 'inherit' });
  for (const signal of FROM_KEYBOARD) process.on(signal, () => undefined);
  for (const signal of OTHERS) process.on(signal, () => child.kill(signal));
  return { pid: child.pid, status: statusOf(child) };
}

/** The command gets a process group of its own, because a runner may signal Keyturn's whole group. */
function inPipeline(command: string[], env: NodeJS.ProcessEnv, isLocked: () => boolean): TerraformProcess {
  const tree = new ProcessTree(command, env, MINUTE);
  const heard = new Set<NodeJS.Signals>();
  for (const signal of FROM_KEYBOARD) process.on(signal, () => (heard.add(signal), tree.signalAll(signal)));
  // Providers ignore SIGINT and leave it to Terraform. SIGTERM would kill them, so it goes to the command alone.
  for (const signal of OTHERS) process.on(signal, () => (heard.add(signal), tree.signal(signal)));

  /** A signal may end a script at once, while the Terraform that it started still has a state to save. */
  async function outwaitTerraform(): Promise<void> {
    if (heard.size === 0 || !isLocked()) return;
    if (!heard.has('SIGINT')) tree.signalAll('SIGINT');
    while (isLocked() && tree.hasProcesses) await setTimeout(100);
  }
  return { pid: tree.pid, status: tree.status.finally(outwaitTerraform).finally(() => tree.letGo()) };
}
