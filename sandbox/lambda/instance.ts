import { fork, type ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';
import { SECOND } from '../../shared/schema/duration.js';
import { arnOf, sdkEnvironment } from '../account.js';
import type { Time } from '../time.js';

export interface FunctionSettings {
  readonly name: string;
  readonly folder: string;
  readonly handler: string;
  readonly role: string;
  readonly timeoutSeconds: number;
  readonly memoryMegabytes: number;
  readonly environment: Record<string, string>;
  readonly deadLetterArn: string | undefined;
}

export interface Host {
  readonly time: Time;
  /** The Node binary that runs the bundles. */
  readonly node: string;
  readonly limitsMemory: boolean;
  /** Variables for every function, besides its own. */
  readonly environment: Record<string, string>;
  endpoint(): string;
  log(functionName: string, line: string): void;
}

export type Outcome = { result?: unknown; error?: string };

/**
 * One Lambda execution environment: a process that runs a built bundle. It gets the template's environment variables,
 * the host's, and the few that the runtime and the SDK need. It inherits none from the sandbox's own process.
 */
export class Instance {
  readonly accessKeyId = randomUUID();
  readonly exited: Promise<void>;
  isBusy = false;
  isAlive = true;
  private hasTimedOut = false;
  private readonly child: ChildProcess;
  private answer: ((outcome: Outcome) => void) | undefined;

  constructor(
    readonly settings: FunctionSettings,
    private readonly host: Host,
  ) {
    const { name, folder, handler, environment, memoryMegabytes } = settings;
    this.child = fork(new URL('runtime.js', import.meta.url), {
      cwd: folder,
      execPath: host.node,
      execArgv: ['--no-warnings', ...(host.limitsMemory ? memoryFlags(memoryMegabytes) : [])],
      // Give the instance its own process group. Ctrl-C then reaches only the sandbox, which stops the instance itself.
      detached: true,
      stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
      env: {
        ...host.environment,
        ...environment,
        ...sdkEnvironment(host.endpoint(), this.accessKeyId),
        _HANDLER: handler,
        AWS_LAMBDA_FUNCTION_NAME: name,
        TZ: 'UTC',
      },
    });
    for (const input of [this.child.stdout, this.child.stderr]) {
      if (input) createInterface({ input }).on('line', (line) => host.log(name, line));
    }
    this.child.on('message', (outcome) => this.answer?.(outcome as Outcome));
    this.child.on('error', (error) => this.answer?.({ error: error.message }));
    this.exited = new Promise((resolve) => {
      this.child.on('close', () => {
        this.isAlive = false;
        this.answer?.({ error: this.hasTimedOut ? 'Sandbox.Timedout' : 'Runtime.ExitError' });
        resolve();
      });
    });
  }

  get pid(): number | undefined {
    return this.child.pid;
  }

  async invoke(event: unknown): Promise<Outcome> {
    const { name, timeoutSeconds } = this.settings;
    const { time } = this.host;
    const context = {
      functionName: name,
      awsRequestId: randomUUID(),
      invokedFunctionArn: arnOf('lambda', `function:${name}`),
    };
    const timer = setTimeout(() => {
      this.hasTimedOut = true;
      void this.kill();
    }, timeoutSeconds * SECOND);
    this.isBusy = true;
    const outcome = await new Promise<Outcome>((resolve) => {
      this.answer = resolve;
      this.child.send({ event, context, offset: time.offset, deadline: time.now() + timeoutSeconds * SECOND });
    });
    clearTimeout(timer);
    this.isBusy = false;
    if (outcome.error)
      this.host.log(name, JSON.stringify({ level: 'ERROR', message: 'Invoke Error', error: outcome.error }));
    return outcome;
  }

  kill(): Promise<void> {
    this.isAlive = false;
    this.child.kill('SIGKILL');
    return this.exited;
  }
}

/** Divides the memory between V8's young and old generations, as Lambda's own start-up script does. */
function memoryFlags(megabytes: number): string[] {
  const young = Math.floor(megabytes / 10);
  return [`--max-semi-space-size=${young >> 1}`, `--max-old-space-size=${megabytes - young}`];
}
