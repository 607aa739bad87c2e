import { messageOf } from '../shared/schema/errors.js';

export type Defer = (cleanUp: () => Promise<void>) => void;

/** Runs a command, and cleans up after it whether it ends, fails or is interrupted. Then exits. */
export async function runCommand(
  command: (defer: Defer) => Promise<void>,
  status: { interrupted: number; of(error: unknown): number },
): Promise<never> {
  const cleanUps: (() => Promise<void>)[] = [];
  const interrupted = new Promise<number>((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => resolve(status.interrupted));
    process.stdout.on('error', () => resolve(status.interrupted));
    // A launcher that was killed outright cannot pass a signal on.
    const parent = process.ppid;
    setInterval(() => process.ppid !== parent && resolve(status.interrupted), 500);
  });
  const ended = command((cleanUp) => void cleanUps.push(cleanUp)).then(() => 0);
  const code = await Promise.race([interrupted, ended]).catch((error: unknown) => {
    console.error(messageOf(error));
    return status.of(error);
  });
  for (const cleanUp of cleanUps.reverse()) await cleanUp();
  process.exit(code);
}
