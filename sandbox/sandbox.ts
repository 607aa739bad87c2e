import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { App } from 'aws-cdk-lib';
import { DAY, MINUTE } from '../shared/schema/duration.js';
import { messageOf } from '../shared/schema/errors.js';
import { CREDENTIAL_RESOURCE_TYPE } from '../shared/schema/names.js';
import { REGION } from './account.js';
import { DynamoDb } from './aws/dynamodb.js';
import type { Reply } from './aws/gateway.js';
import type { PolicyEvaluator } from './aws/iam.js';
import type { Timer } from './aws/scheduler.js';
import { Cloud } from './cloud.js';
import { CustomResources } from './cloudformation/custom-resources.js';
import { DeployedStack, type Resource, type Template } from './cloudformation/deployed-stack.js';
import { withParameters } from './cloudformation/parameters.js';
import { stackService } from './cloudformation/stack-service.js';
import { control } from './control.js';
import { Time } from './time.js';

export interface SandboxOptions {
  /** The loopback port that serves every AWS service. @default - any free port */
  readonly port?: number | undefined;
  /** The Node binary that runs the bundles. @default - the one that runs the sandbox */
  readonly node?: string | undefined;
  /**
   * Whether a function has Lambda's limits on its memory. They are V8 flags, and with any such flag Node starts more
   * slowly, because it compiles its own modules afresh. @default true
   */
  readonly limitsMemory?: boolean;
  /** Variables that every function gets, unless its template sets them. */
  readonly environment?: Record<string, string>;
  /**
   * Where stacks are synthesized. The sandboxes of one process may share a folder, and then copy the bundles only once.
   * @default - a folder of this sandbox's own
   */
  readonly outdir?: string;
  readonly evaluatePolicies?: PolicyEvaluator;
  readonly log?: (functionName: string, line: string) => void;
}

/** Runs CDK stacks on this machine: the real templates and bundles, against stand-ins for AWS on one loopback port. */
export class Sandbox {
  readonly time = new Time();
  readonly cloud: Cloud;
  readonly custom: CustomResources;
  readonly stacks = new Map<string, DeployedStack>();
  private readonly folder = mkdtempSync(join(tmpdir(), 'keyturn-sandbox-'));
  private readonly outdir: string;
  private readonly server: Server;
  private readonly ticker = setInterval(() => this.time.tick(), 100).unref();

  static async start(options: SandboxOptions = {}): Promise<Sandbox> {
    const sandbox = new Sandbox(await DynamoDb.start(), options);
    try {
      await once(sandbox.server.listen(options.port ?? 0, '127.0.0.1'), 'listening');
    } catch (error) {
      await sandbox.stop();
      throw error;
    }
    return sandbox;
  }

  private constructor(
    dynamoDb: DynamoDb,
    {
      node = process.execPath,
      limitsMemory = true,
      environment = {},
      outdir,
      evaluatePolicies,
      log = () => undefined,
    }: SandboxOptions,
  ) {
    this.outdir = outdir ?? this.folder;
    const host = { time: this.time, node, limitsMemory, environment, log, endpoint: () => this.endpoint };
    this.cloud = new Cloud(host, dynamoDb, evaluatePolicies);
    this.cloud.gateway.services.cloudformation = stackService(this.stacks);
    this.custom = new CustomResources(this.cloud);
    this.server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
      void this.serve(request)
        .catch((error: unknown): Reply => ({ status: 500, type: 'text/plain', body: `${messageOf(error)}\n` }))
        .then(({ status, type, headers, body }) =>
          response.writeHead(status, { ...headers, 'content-type': type }).end(body),
        );
    });
  }

  get endpoint(): string {
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  /** The settings that make an SDK client in this process talk to the sandbox. */
  get clientConfig() {
    return {
      endpoint: this.endpoint,
      region: REGION,
      credentials: { accessKeyId: 'sandbox', secretAccessKey: 'sandbox' },
    };
  }

  /**
   * Synthesizes an app and deploys its stacks. The clock jumps over any time that the deploy would spend waiting. A
   * test can pass `edit` to change each template before it is deployed.
   */
  async deploy(
    define: (app: App) => void,
    options: { context?: Record<string, unknown>; edit?: (template: Template) => Template } = {},
  ) {
    const app = new App({
      outdir: this.outdir,
      context: options.context,
      analyticsReporting: false,
      // CDK's validation takes several seconds, and here it could only warn. The tests in test/infra run it, and fail
      // on its findings.
      builtinCloudFormationValidation: false,
      treeMetadata: false,
      stackTraces: false,
    });
    define(app);
    const { stacks, directory } = app.synth();
    // Read all the templates now, because another synthesis into the same folder would overwrite their files.
    const templates = stacks.map(({ stackName, template }) => ({ stackName, declared: template as Template }));
    for (const { stackName, declared } of templates) {
      const [stack, template] = [this.stack(stackName), options.edit?.(declared) ?? declared];
      if (!stack.has(template)) await this.drive(stack.deploy(template, directory));
    }
  }

  /** Deploys a template that no CDK app comes with. Its functions' code must be in `cloud.uploadedCode`. */
  async deployTemplate(stackName: string, template: Template, parameters: Record<string, string>): Promise<void> {
    const filled = withParameters(template, parameters);
    await this.drive(this.stack(stackName).deploy(filled, ''));
  }

  async destroy(stackName: string): Promise<void> {
    await this.drive(this.stack(stackName).deploy({}, ''));
    this.stacks.delete(stackName);
  }

  /**
   * Waits until no job is running or queued, for at most 15 minutes of sandbox time. The clock jumps ahead whenever a
   * message is waiting to be delivered again.
   */
  async settle(): Promise<void> {
    await this.time.runUntil(() => this.cloud.lambda.nextAt() === undefined, 15 * MINUTE);
  }

  /** Moves the clock on in one jump, and waits for the jobs that this starts. A schedule fires only once on the way. */
  async advance(milliseconds: number): Promise<void> {
    await this.time.jumpTo(this.time.now() + milliseconds);
    await this.settle();
  }

  /** Moves the clock on from one timer to the next, so that every sweep and every retry on the way happens. */
  async pass(milliseconds: number): Promise<void> {
    await this.time.runUntil(() => false, milliseconds);
  }

  /**
   * Moves the clock on to the next time that a credential's schedule fires. The clock has to move, because Keyturn
   * rotates nothing when a schedule fires before the rotation is due.
   */
  async fire(credential: string): Promise<void> {
    const { secrets } = this.cloud;
    const secret = secrets.find(
      this.resources(CREDENTIAL_RESOURCE_TYPE).find(({ ref }) => ref === credential)?.attributes?.SecretArn,
    );
    const firesAt = this.timerOf(credential)?.firesAt ?? (secret && secrets.rotationOf(secret).firesAt);
    if (firesAt === undefined) throw new Error(`No schedule will fire for ${credential}.`);
    await this.advance(firesAt - this.time.now());
  }

  timerOf(credential: string): Timer | undefined {
    const isFor = ({ target }: Timer) =>
      (JSON.parse(target.Input) as { credential?: string }).credential === credential;
    return [...this.cloud.scheduler.timers.values()].find(isFor);
  }

  resources(type: string): Resource[] {
    return [...this.stacks.values()]
      .flatMap((stack) => [...stack.resources.values()])
      .filter(({ declared }) => declared.Type === type);
  }

  /** Returns the value of the first output, in any stack, whose name contains `part`. */
  output(part: string): string {
    const outputs = [...this.stacks.values()].flatMap((stack) => Object.entries(stack.outputs));
    const [, value] = outputs.find(([name]) => name.includes(part)) ?? [];
    if (value === undefined) throw new Error(`No stack has an output ${part}.`);
    return value;
  }

  async stop(): Promise<void> {
    clearInterval(this.ticker);
    await this.cloud.lambda.stop();
    this.server.closeAllConnections();
    this.server.close();
    await this.cloud.dynamoDb.stop();
    rmSync(this.folder, { recursive: true, force: true });
  }

  private stack(name: string): DeployedStack {
    const stack = this.stacks.get(name) ?? new DeployedStack(name, this.cloud, this.custom, this.stacks);
    this.stacks.set(name, stack);
    return stack;
  }

  /** Keeps the clock moving until a deploy has ended, since the deploy may be waiting for a timer. */
  private async drive(work: Promise<void>): Promise<void> {
    let isDone = false;
    const done = () => (isDone = true);
    work.then(done, done);
    if (!(await this.time.runUntil(() => isDone, DAY))) throw new Error('The deploy never ended.');
    await work;
  }

  private async serve(request: IncomingMessage): Promise<Reply> {
    const body = await text(request);
    const url = new URL(request.url ?? '/', this.endpoint);
    const [, area, ...rest] = url.pathname.split('/');
    if (area === 'sandbox') return control(this, request.method, rest, url.searchParams, body);
    if (area !== 'cloudformation') return this.cloud.gateway.handle(request, body);
    return {
      status: this.custom.receive(rest.join(), request.headers['content-type'], body),
      type: 'text/plain',
      body: '',
    };
  }
}
