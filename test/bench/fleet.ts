/** Many credentials that are all due at one moment. */
import { once } from 'node:events';
import { createServer, connect } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { Stack } from 'aws-cdk-lib';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import * as todaysConstructs from '../../infra/index.js';
import { MINUTE } from '../../shared/schema/duration.js';
import { median, peakMemory, processorTime, startSandbox } from './stage.js';

const PER_STACK = 125;

/**
 * With `deadShare`, that many more are on a second database, which stops answering before they are due. With `resets`,
 * that many resets are asked for, one after another, while the queue is still full. `constructs` may be a release's.
 */
export async function runFleet(server, { size, deadShare = 0, resets = 0, constructs = todaysConstructs }) {
  const { postgres } = server;
  let putOff = 0;
  const stage = await startSandbox(server, (_, line) => (putOff += Number(line.includes('database-slow'))));
  const { sandbox, cloud, calls, events } = stage;
  const second = await doorTo(postgres);
  try {
    const dueAt = Math.ceil(sandbox.time.now() / MINUTE + 50) * MINUTE;
    const run = Math.random().toString(36).slice(2);
    const every = deadShare && Math.round(1 / deadShare) + 1;
    const users = Array.from({ length: Math.round(size * (1 + deadShare)) }, (_, index) => ({
      username: `fleet_${run}_${index}`,
      database: every && index % every === 0 ? 'dead' : 'live',
    }));
    await addUsers(server, cloud, users);
    await sandbox.deploy((app) =>
      define(app, constructs, users, { live: postgres, dead: { ...second, ca: postgres.ca } }, new Date(dueAt)),
    );
    await sandbox.advance(6 * MINUTE);

    const lone = [];
    for (let index = 0; index < resets; index++) lone.push(await timeRequest(stage, index, 'rotate'));
    await sandbox.settle();
    events.length = 0;

    calls.length = 0;
    await sandbox.advance(MINUTE);
    const idleSweep = { calls: calls.length, items: calls.reduce((sum, { items = 0 }) => sum + items, 0) };

    second.goSilent();
    calls.length = 0;
    const stopCounting = await countConnections(postgres);
    const throttledBefore = cloud.secrets.throttled;
    // Once the others are done, the dead database refuses at once, which spares the run its time-outs.
    const isLive = ({ detail }) => detail.credential?.startsWith('live/');
    cloud.events.listeners.add((event) => isLive(event) && events.filter(isLive).length >= size && second.close());
    const usedBefore = processorTime(cloud);
    const [resetTimes] = await Promise.all([timeResets(stage, resets), sandbox.advance(dueAt - sandbox.time.now())]);
    const processor = (processorTime(cloud) - usedBefore) / size;
    const connections = await stopCounting();
    const memory = peakMemory(cloud);
    await sandbox.pass(10 * MINUTE);

    const live = events.filter(isLive);
    const changes = live.filter((event) => event['detail-type'] === 'Credential Changed');
    const seconds = (changes.at(-1).at - dueAt) / 1000;
    const sample = users.filter(({ database }, index) => database === 'live' && index % Math.ceil(size / 50) === 0);
    const logins = sample.map(({ username }) => JSON.parse(cloud.secrets.get(`fleet/${username}`).get().text));
    let refused = 0;
    for (const login of logins) refused += Number(!(await postgres.accepts(login)));
    return {
      ...{
        size,
        dead: users.length - size,
        seconds,
        perSecond: size / seconds,
        connections,
        memory,
        idleSweep,
        refused,
        putOff,
        processor,
        resetTimes,
        loneRotation: median(lone),
      },
      changes: changes.length,
      rotated: new Set(changes.map(({ detail }) => detail.credential)).size,
      failures: live.length - changes.length,
      deadReported: new Set(
        events.filter(({ detail }) => detail.code === 'database-unreachable').map(({ detail }) => detail.credential),
      ).size,
      throttled: cloud.secrets.throttled - throttledBefore,
      deadLetters: cloud.sqs.get(sandbox.output('DeadLetterQueueUrl')).messages.length,
    };
  } finally {
    second.close();
    await sandbox.stop();
  }
}

/** Milliseconds from a Rotation Requested event to the announcement of the change. */
async function timeRequest({ sandbox, cloud }, index, action) {
  const detail = { credential: `live/user${index}`, action, requestId: `${action}-${index}` };
  const announced = new Promise((resolve) =>
    cloud.events.listeners.add((event) => event.detail.requestIds?.includes(detail.requestId) && resolve()),
  );
  const entry = { EventBusName: sandbox.output('RequestBusName'), Source: 'bench', DetailType: 'Rotation Requested' };
  const started = performance.now();
  await cloud.events.call('PutEvents', { Entries: [{ ...entry, Detail: JSON.stringify(detail) }] });
  await announced;
  return performance.now() - started;
}

/** The resets are for users at the head of the queue, and begin once those have had their rotation. */
async function timeResets(stage, count) {
  const times = [];
  while (count > 0 && stage.events.length < 40) await setTimeout(20);
  for (let index = 0; index < count; index++) times.push(await timeRequest(stage, index, 'reset'));
  return times;
}

async function addUsers({ postgres, admin }, { secrets }, users) {
  const [{ rolpassword }] = await postgres.query(
    `SELECT rolpassword FROM pg_authid WHERE rolname = '${admin.username}'`,
  );
  await postgres.query(
    users.map(({ username }) => `CREATE ROLE ${username} LOGIN PASSWORD '${rolpassword}'`).join(';'),
    admin,
  );
  for (const { username } of users) secrets.create(`fleet/${username}`, JSON.stringify({ ...admin, username }));
}

function define(app, constructs, users, servers, due) {
  const { Credential, Database, DatabaseSource, RotationTiming, Rotator, Tls } = constructs;
  const home = new Stack(app, 'Keyturn');
  const rotator = new Rotator(home, 'Rotator', { secretNamePrefixes: ['fleet/'] });
  const adminSecret = Secret.fromSecretNameV2(home, 'Admin', 'admin');
  const schedule = RotationTiming.cron(`${due.getUTCMinutes()} ${due.getUTCHours()} * * ? *`);
  const databases = {};
  for (const [key, { host, port, ca }] of Object.entries(servers)) {
    const source = DatabaseSource.fromEndpoint({
      engine: 'postgres',
      host,
      port,
      adminSecret,
      tls: Tls.verifyFull({ ca }),
    });
    databases[key] = new Database(home, key, { rotator, source });
  }
  let stack;
  for (const [index, { username, database }] of users.entries()) {
    if (index % PER_STACK === 0) stack = new Stack(app, `Users${index / PER_STACK}`);
    const secret = Secret.fromSecretNameV2(stack, `Secret${index}`, `fleet/${username}`);
    new Credential(stack, `user${index}`, { database: databases[database], username, secret, schedule });
  }
}

/** The server under a second port, until it goes silent as a database behind a closed firewall does. */
export async function doorTo({ host, port }) {
  const sockets = new Set();
  let isSilent = false;
  const door = createServer({ noDelay: true }, (client) => {
    sockets.add(client.on('error', () => undefined));
    if (!isSilent) client.pipe(connect({ host, port, noDelay: true }).on('error', () => client.destroy())).pipe(client);
  });
  await once(door.listen(0, host), 'listening');
  const close = () => door.close() && sockets.forEach((socket) => socket.destroy());
  return { host, port: door.address().port, goSilent: () => (isSilent = true), close };
}

/** Returns what stops the counting, and gives the most sessions of ours that the server had at once. */
export async function countConnections(postgres) {
  const watcher = await postgres.connect();
  let most = 0;
  let last = Promise.resolve();
  const timer = setInterval(() => {
    last = last
      .then(() => watcher.query("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'keyturn'"))
      .then(({ rows }) => (most = Math.max(most, Number(rows[0].count))));
  }, 100);
  return async () => {
    clearInterval(timer);
    await last.finally(() => watcher.end());
    return most;
  };
}
