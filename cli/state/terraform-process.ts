/**
 * Runs the command of `keyturn state`, and sees to it that it hears each signal exactly once. At the first, Terraform
 * finishes what it is doing and saves its state. At a second it stops dead, and may lose track of what it has created.
 */
import { spawn } from 'node:child_process';
import { setTimeout } from 'node:timers/promises';
import { MINUTE } from '../../shared/schema/duration.js';
import type { Output } from '../output.js';
import { ProcessTree, statusOf } from '../process/process-tree.js';

const FROM_KEYBOARD = ['SIGINT', 'SIGQUIT'] as const;
const OTHERS = ['SIGTERM', 'SIGHUP', 'SIGUSR1', 'SIGUSR2'] as const;
/**
 * After this many signals, Keyturn stops waiting for a Terraform that has outlived the command. One Ctrl-C can count as
 * two, because a launcher such as npm may pass it on as well.
 */
const SIGNALS_TO_GIVE_UP = 3;

export interface TerraformProcess {
  readonly pid: number | undefined;
  readonly status: Promise<number>;
}

interface Surroundings {
  /** Whether a Terraform is in the middle of its work. A script may end, while the Terraform that it started goes on. */
  readonly isAtWork: () => boolean;
  readonly output: Output;
}

export function startTerraform(command: string[], env: NodeJS.ProcessEnv, around: Surroundings): TerraformProcess {
  const hasTerminal = [process.stdin, process.stdout, process.stderr].some(({ isTTY }) => isTTY);
  return (hasTerminal ? onTerminal : inPipeline)(command, env, around);
}

/** The command stays in Keyturn's process group, so that it can ask questions. The terminal sends it Ctrl-C. */
function onTerminal([program = '', ...words]: string[], env: NodeJS.ProcessEnv, around: Surroundings) {
  const child = spawn(program, words, { env, stdio: 'inherit' });
  const heard: NodeJS.Signals[] = [];
  for (const signal of FROM_KEYBOARD) process.on(signal, () => heard.push(signal));
  for (const signal of OTHERS) process.on(signal, () => (heard.push(signal), child.kill(signal)));
  return { pid: child.pid, status: statusOf(child).finally(() => outwaitTerraform(around, heard)) };
}

/** The command gets a process group of its own, because a runner may signal Keyturn's whole group. */
function inPipeline(command: string[], env: NodeJS.ProcessEnv, around: Surroundings) {
  const tree = new ProcessTree(command, env, MINUTE);
  const heard: NodeJS.Signals[] = [];
  let [hasEnded, isInterrupted] = [false, false];
  /** SIGTERM goes to the command alone. If Terraform outlives the command, send it one SIGINT, so that it saves and stops. */
  function interruptWhatIsLeft(): void {
    if (!hasEnded || isInterrupted || heard.length === 0 || heard.includes('SIGINT') || !around.isAtWork()) return;
    isInterrupted = true;
    tree.signalAll('SIGINT');
  }
  for (const signal of FROM_KEYBOARD) process.on(signal, () => (heard.push(signal), tree.signalAll(signal)));
  // Providers ignore SIGINT and leave it to Terraform. SIGTERM would kill them, so it goes to the command alone.
  for (const signal of OTHERS)
    process.on(signal, () => (heard.push(signal), tree.signal(signal), interruptWhatIsLeft()));

  const status = tree.status.finally(() => {
    hasEnded = true;
    interruptWhatIsLeft();
    return outwaitTerraform(around, heard);
  });
  return { pid: tree.pid, status: status.finally(() => tree.letGo()) };
}

async function outwaitTerraform({ isAtWork, output }: Surroundings, heard: readonly NodeJS.Signals[]): Promise<void> {
  const mustWait = () => heard.length < SIGNALS_TO_GIVE_UP && isAtWork();
  if (mustWait()) output.warn('The command has ended. Waiting for the Terraform that it started to save its state.');
  while (mustWait()) await setTimeout(100);
}
