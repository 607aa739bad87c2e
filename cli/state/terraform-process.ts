/**
 * Runs the command of `keyturn state`, and sees to it that it hears each signal exactly once. At the first, Terraform
 * finishes what it is doing and saves its state. At a second it stops dead, and may lose track of what it has created.
 */
import { spawn } from 'node:child_process';
import { setTimeout } from 'node:timers/promises';
import { MINUTE, SECOND } from '../../shared/schema/duration.js';
import type { Output } from '../output.js';
import { ProcessTree, statusOf } from '../process/process-tree.js';

const FROM_KEYBOARD = ['SIGINT', 'SIGQUIT'] as const;
const OTHERS = ['SIGTERM', 'SIGHUP', 'SIGUSR1', 'SIGUSR2'] as const;
/** How long after the command's end Keyturn's own copy of a Ctrl-C may still arrive. */
const SIGNAL_DELAY = 2 * SECOND;

export interface TerraformProcess {
  readonly pid: number | undefined;
  readonly status: Promise<number>;
}

interface Surroundings {
  /** Whether a Terraform is in the middle of its work. A signal may end a script at once, while the one it started goes on. */
  readonly isLocked: () => boolean;
  readonly output: Output;
}

export function startTerraform(command: string[], env: NodeJS.ProcessEnv, around: Surroundings): TerraformProcess {
  const hasTerminal = [process.stdin, process.stdout, process.stderr].some(({ isTTY }) => isTTY);
  return (hasTerminal ? onTerminal : inPipeline)(command, env, around);
}

/** The command stays in Keyturn's process group, so that it can ask questions. The terminal sends it Ctrl-C. */
function onTerminal([program = '', ...words]: string[], env: NodeJS.ProcessEnv, { isLocked, output }: Surroundings) {
  const child = spawn(program, words, { env, stdio: 'inherit' });
  let heard = 0;
  for (const signal of FROM_KEYBOARD) process.on(signal, () => heard++);
  for (const signal of OTHERS) process.on(signal, () => (heard++, child.kill(signal)));

  async function outwaitTerraform(): Promise<void> {
    // The terminal signals one process after another, so Ctrl-C can end the command before Keyturn hears it.
    for (const end = Date.now() + SIGNAL_DELAY; heard === 0 && isLocked() && Date.now() < end;) await setTimeout(20);
    const isSaving = () => heard === 1 && isLocked();
    if (isSaving()) output.warn('Waiting for Terraform to save its state. Press Ctrl-C again to stop now.');
    while (isSaving()) await setTimeout(100);
  }
  return { pid: child.pid, status: statusOf(child).finally(outwaitTerraform) };
}

/** The command gets a process group of its own, because a runner may signal Keyturn's whole group. */
function inPipeline(command: string[], env: NodeJS.ProcessEnv, { isLocked }: Surroundings) {
  const tree = new ProcessTree(command, env, MINUTE);
  const heard = new Set<NodeJS.Signals>();
  for (const signal of FROM_KEYBOARD) process.on(signal, () => (heard.add(signal), tree.signalAll(signal)));
  // Providers ignore SIGINT and leave it to Terraform. SIGTERM would kill them, so it goes to the command alone.
  for (const signal of OTHERS) process.on(signal, () => (heard.add(signal), tree.signal(signal)));

  async function outwaitTerraform(): Promise<void> {
    if (heard.size === 0 || !isLocked()) return;
    if (!heard.has('SIGINT')) tree.signalAll('SIGINT');
    while (isLocked() && tree.hasProcesses) await setTimeout(100);
  }
  return { pid: tree.pid, status: tree.status.finally(outwaitTerraform).finally(() => tree.letGo()) };
}
