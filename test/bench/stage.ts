/** The built bundles in a sandbox, as the benchmark and the tests of counts use them. No IAM check slows a call. */
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ConfigStack } from '../../infra/config-stack.js';
import { Postgres } from '../../sandbox/programs/postgres.js';
import { toolBin } from '../../sandbox/programs/programs.js';
import { Sandbox } from '../../sandbox/sandbox.js';
import { configSchema } from '../../shared/schema/config.js';

/** Lambda's version, where it is installed. */
export const NODE = toolBin('node-24') ? join(toolBin('node-24'), 'node') : process.execPath;

export const preciseNow = () => performance.timeOrigin + performance.now();
export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

export async function startPostgres() {
  const settings = { log_statement: 'none', track_commit_timestamp: 'on', max_connections: '200' };
  const postgres = await Postgres.start({ settings });
  return { postgres, admin: await postgres.addAdmin('admin') };
}

export async function startSandbox({ admin }, log) {
  const sandbox = await Sandbox.start({ node: NODE, log });
  const [calls, events, invocations] = [[], [], []];
  const { cloud } = sandbox;
  cloud.secrets.create('admin', JSON.stringify(admin));
  cloud.gateway.interceptors.add(async (call, proceed) => {
    const record = { service: call.service, action: call.action, caller: call.caller?.settings.name };
    if (call.caller) calls.push(record);
    const reply = await proceed();
    Object.assign(record, { at: preciseNow(), items: reply?.ScannedCount });
    return reply;
  });
  cloud.events.listeners.add(
    (event) => event.source === 'keyturn' && events.push({ ...event, at: sandbox.time.now() }),
  );
  cloud.lambda.listeners.add((name) => invocations.push({ name, at: preciseNow() }));
  return { sandbox, cloud, calls, events, invocations };
}

const todaysStack = (config) => (app) => new ConfigStack(app, configSchema.parse(config));

/** One user, `orders/app`, whose rotation `rotate` asks for as a schedule does: by one message on the queue. */
export async function deployOne(server, { tls, strategy, edit, stackOf = todaysStack }) {
  const stage = await startSandbox(server);
  const { sandbox, cloud } = stage;
  const username = `app_${Math.random().toString(36).slice(2)}`;
  const { host, port, ca } = server.postgres;
  const users = { app: { username, create: true, strategy, retireAfter: '1m', checkEvery: 'never' } };
  const orders = {
    engine: 'postgres',
    host,
    port,
    tls: tls === 'default' ? undefined : tls ? { ca } : 'disable',
    admin: { secret: 'admin' },
    users,
  };
  await sandbox.deploy(stackOf({ databases: { orders } }), { edit });
  await sandbox.advance(6 * 60_000);
  for (const timer of cloud.scheduler.timers.values()) timer.muted = !timer.target.Input.includes('orders/app');

  const secret = cloud.secrets.get(sandbox.output('SecretArn'));
  const send = (job) =>
    cloud.sqs.get(sandbox.output('JobQueueUrl')).send(JSON.stringify({ ...job, credential: 'orders/app' }));
  return {
    ...{ ...stage, username, secret },
    current: () => JSON.parse(secret.get().text),
    /** Lets a minute and more pass, which ends a grace period. */
    rest: () =>
      sandbox
        .advance(61_000)
        .then(() => strategy === 'overlap' && send({ cause: 'sweep' }))
        .then(() => sandbox.settle()),
    rotate: () => send({ cause: 'request', action: 'rotate', requestId: String(Math.random()) }) && sandbox.settle(),
  };
}

const workersOf = ({ lambda }) =>
  lambda.instances.filter(({ settings, isAlive }) => isAlive && settings.name.includes('Worker'));

/** The most that any of the worker's processes has had resident, in MiB. Linux only. */
export function peakMemory(cloud) {
  const peakOf = ({ pid }) => /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1] / 1024;
  return process.platform === 'linux' ? Math.max(...workersOf(cloud).map(peakOf)) : NaN;
}

/** The milliseconds of processor time that the worker's processes have used so far, in all their threads. Linux only. */
export function processorTime(cloud) {
  if (process.platform !== 'linux') return NaN;
  const threads = workersOf(cloud).flatMap(({ pid }) =>
    readdirSync(`/proc/${pid}/task`).map((thread) => readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8')),
  );
  return threads.reduce((sum, line) => sum + parseInt(line) / 1e6, 0);
}
