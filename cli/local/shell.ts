import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { span } from '../output.js';

export interface ShellCall {
  readonly command: string;
  readonly folder: string;
  readonly env: NodeJS.ProcessEnv;
  readonly timeout: number;
  readonly input?: string;
  /** Called with the process id before the command is given its input. */
  readonly onStart?: (pid: number) => void;
  /** Shows the output on stderr instead of capturing it. Use it only for a command that never sees a password. */
  readonly showsOutput?: boolean;
  /** The most that the command may print, in MiB. Default: 4. */
  readonly mostMebibytes?: number;
}

export type ShellResult = { output: string } | { problem: string; errors: string; printed: Buffer[] };

/**
 * A shell wrapper that reads the whole input, and runs the command only if that ends with the final "." line. If
 * Keyturn were killed while writing, the command would otherwise take the truncated input for complete, and store it.
 * `printf` is a shell built-in, so the text appears in no file and no argument list.
 */
const WHOLE_INPUT = 'input=$(cat); case $input in *"\n.") printf %s "${input%.}" | /bin/sh -c "$1";; *) exit 1;; esac';

/** Runs one of the user's own commands. Names and values reach it as variables and input, never as shell text. */
export async function runShell({
  command,
  folder,
  env,
  timeout,
  input,
  onStart,
  showsOutput,
  mostMebibytes = 4,
}: ShellCall): Promise<ShellResult> {
  const words = input === undefined ? ['-c', command] : ['-c', WHOLE_INPUT, 'keyturn', command];
  const sink = showsOutput ? process.stderr : 'pipe';
  // The command gets its own process group, so Ctrl-C does not interrupt a write, and a timeout kills its children too.
  const child = spawn('/bin/sh', words, { cwd: folder, env, detached: true, stdio: ['pipe', sink, sink] });
  const [output, errors]: [Buffer[], Buffer[]] = [[], []];
  let [size, problem] = [0, ''];
  const end = (why: string) => {
    problem ||= why;
    try {
      if (child.pid !== undefined) process.kill(-child.pid, 'SIGKILL');
    } catch {
      // It has ended by itself.
    }
    child.stdout?.destroy();
  };
  const collect = (into: Buffer[]) => (chunk: Buffer) =>
    (size += chunk.length) > mostMebibytes * 2 ** 20 ? end(`printed more than ${mostMebibytes} MiB`) : into.push(chunk);
  child.stdout?.on('data', collect(output));
  child.stderr?.on('data', collect(errors));
  const timer = setTimeout(() => end(`did not finish within ${span(timeout)}`), timeout);
  try {
    if (child.pid !== undefined) onStart?.(child.pid);
    child.stdin?.on('error', () => undefined).end(input === undefined ? '' : `${input}\n.`);
    // Do not wait for stderr to close: a background agent that the command started may keep it open for hours.
    const [[status]] = (await Promise.all([once(child, 'exit'), child.stdout && once(child.stdout, 'close')])) as [
      [number | null],
      unknown,
    ];
    if (status === 0 && !problem) return { output: Buffer.concat(output).toString() };
    return {
      problem: problem || (status === null ? 'was killed' : `exited with status ${status}`),
      errors: Buffer.concat(errors).toString(),
      printed: output,
    };
  } finally {
    clearTimeout(timer);
    child.stderr?.destroy();
  }
}
