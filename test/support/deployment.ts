import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { EventBridgeClient, PutEventsCommand } from '@aws-sdk/client-eventbridge';
import Ajv from 'ajv';
import addFormats from 'ajv-formats';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { expect, onTestFinished } from 'vitest';
import { ConfigStack } from '../../infra/config-stack.js';
import { DatabaseSource, Tls } from '../../infra/index.js';
import { Sandbox } from '../../sandbox/sandbox.js';
import { configSchema } from '../../shared/schema/config.js';
import { NO_PUBLIC_CAS } from './no-public-cas.js';
import { evaluatePolicies } from './policies.js';
import { addUser } from './servers.js';

/** In the folder that the run removes at its end. */
const OUTDIR = join(process.env.KEYTURN_PREPARED_DATA, `assembly-${randomUUID()}`);
const isEvent = addFormats(new Ajv()).compile(JSON.parse(readFileSync('schemas/events.schema.json', 'utf8')));

/** The calls that take a password to the store, or to a provider that sets it. */
const CARRIES_PASSWORD = /^(PutSecretValue|ModifyDB|ModifyUser|UpdateUser)/;
const isCustomRequest = ({ Payload }) => /^\{"version":1,"operation":/.test(Payload);

export { addUser, unique, usePostgres } from './servers.js';

/** The test's server as a construct's source, with the admin secret that a `Deployment` holds. */
export function sourceIn(stack, { db: { host, port, ca }, engine }) {
  const adminSecret = Secret.fromSecretNameV2(stack, 'Admin', 'admin');
  return DatabaseSource.fromEndpoint({ engine, host, port, tls: Tls.verifyFull({ ca }), adminSecret });
}

/**
 * The built bundles in a sandbox of the test's own. When the test ends, every call must have been allowed by the
 * synthesized policies, every event must fit the published schema, and no password may be anywhere but in a secret.
 */
export class Deployment {
  logs = [];
  calls = [];
  events = [];
  /** Set by a test that takes a permission away. */
  expectsDenials = false;

  static async start(server, options = {}) {
    const deployment = new Deployment();
    const sandbox = await Sandbox.start({
      evaluatePolicies,
      outdir: OUTDIR,
      // The tests start thousands of functions, and these two options make each of them start faster.
      limitsMemory: false,
      environment: NO_PUBLIC_CAS,
      log: (_, line) => deployment.logs.push(line),
      ...options,
    });
    const { cloud } = sandbox;
    Object.assign(deployment, server, { sandbox, cloud });
    cloud.secrets.create('admin', JSON.stringify(server.admin));
    cloud.gateway.interceptors.add((call, proceed) => deployment.calls.push(call) && proceed());
    cloud.events.listeners.add((event) => event.source === 'keyturn' && deployment.events.push(event));
    onTestFinished(() => deployment.#finish());
    return deployment;
  }

  get changes() {
    return this.details('Credential Changed');
  }

  get failures() {
    return this.details('Rotation Failed');
  }

  get deadLetters() {
    const outputs = [...this.sandbox.stacks.values()].flatMap((stack) => Object.entries(stack.outputs));
    const queues = outputs.filter(([name]) => /(DeadLetter|Undelivered)QueueUrl/.test(name));
    expect(queues).not.toEqual([]);
    return queues.flatMap(([, url]) => this.cloud.sqs.get(url).messages);
  }

  details(type) {
    return this.events.filter((event) => event['detail-type'] === type).map(({ detail }) => detail);
  }

  /** The sum of a metric, from the embedded-metric lines in the log. */
  metric(name) {
    const lines = this.logs.filter((line) => line.includes('"_aws"')).map((line) => JSON.parse(line));
    return lines.flatMap((line) => line[name] ?? []).reduce((sum, value) => sum + value, 0);
  }

  database(changes) {
    const { host, port, ca } = this.db;
    return { engine: this.engine, host, port, tls: { ca }, admin: { secret: 'admin' }, ...changes };
  }

  /** Deploys these users of the database `orders`, as a config file would. */
  deploy(users, database = {}, { aws, edit } = {}) {
    return this.deployConfig({ aws, databases: { orders: this.database({ users, ...database }) } }, edit);
  }

  async deployConfig(config, edit) {
    await this.sandbox.deploy((app) => new ConfigStack(app, configSchema.parse(config)), { edit });
    await this.sandbox.settle();
  }

  /** Deploys `orders/app` as an existing user whose secret, `app`, logs in. */
  async adopt({ user = {}, database, value, aws } = {}) {
    const login = await addUser(this);
    this.cloud.secrets.create('app', JSON.stringify({ ...login, ...value }));
    await this.deploy({ app: { username: login.username, secret: 'app', ...user } }, database, { aws });
    return login;
  }

  secretOf(credential = 'orders/app') {
    const resource = this.sandbox.resources('Custom::KeyturnCredential').find(({ ref }) => ref === credential);
    return this.cloud.secrets.get(resource.attributes.SecretArn);
  }

  current(credential) {
    const { id, text } = this.secretOf(credential).get();
    return { ...JSON.parse(text), versionId: id };
  }

  works(credential) {
    return this.db.accepts(this.current(credential));
  }

  /** Sends these requests, and waits until every job has ended. */
  async send(...details) {
    await this.post(...details);
    await this.sandbox.settle();
  }

  /** Sends these requests, and does not wait for their jobs. */
  async post(...details) {
    const client = new EventBridgeClient(this.sandbox.clientConfig);
    const about = {
      EventBusName: this.sandbox.output('RequestBusName'),
      Source: 'tests',
      DetailType: 'Rotation Requested',
    };
    await Promise.all(
      details.map((detail) =>
        client.send(new PutEventsCommand({ Entries: [{ ...about, Detail: JSON.stringify(detail) }] })),
      ),
    );
    client.destroy();
  }

  request(detail = {}) {
    return this.send({ credential: 'orders/app', ...detail });
  }

  /** Has `act(call, proceed)` stand in for the next `times` calls of this action. */
  on(action, act, times = 1) {
    const interceptor = (call, proceed) =>
      call.caller && call.action === action && times-- > 0 ? act(call, proceed) : proceed();
    this.cloud.gateway.interceptors.add(interceptor);
    return () => this.cloud.gateway.interceptors.delete(interceptor);
  }

  async #finish() {
    await this.sandbox.stop();
    if (!this.expectsDenials) expect(this.cloud.iam.denied).toEqual([]);
    for (const event of this.events) expect(isEvent(event), JSON.stringify(isEvent.errors)).toBe(true);

    const texts = [...this.cloud.secrets.secrets.values()].flatMap(({ versions }) => [...versions.values()]);
    const passwords = texts.flatMap(({ text }) => /"password":\s*"([^"]{8,})"/.exec(text)?.[1] ?? []);
    const elsewhere = {
      logs: this.logs,
      events: this.events,
      replies: this.sandbox.custom.replies,
      templates: [...this.sandbox.stacks.values()].map((stack) => [...stack.resources.values()]),
      calls: this.calls
        .filter(({ caller, action, input }) => caller && !CARRIES_PASSWORD.test(action) && !isCustomRequest(input))
        .map(({ input }) => input),
      server: this.db.log,
    };
    for (const [place, content] of Object.entries(elsewhere)) {
      const text = JSON.stringify(content);
      expect(
        passwords.filter((password) => text.includes(password)),
        `passwords in ${place}`,
      ).toEqual([]);
    }
  }
}
