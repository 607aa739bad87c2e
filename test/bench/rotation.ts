/** A warm in-place rotation: what it calls, how long it takes, and how long the current secret does not work. */
import { setTimeout } from 'node:timers/promises';
import { DynamoDBClient, UpdateItemCommand } from '@aws-sdk/client-dynamodb';
import pg from 'pg';
import { deployOne, median, peakMemory, preciseNow } from './stage.js';

const WARM_UP = 15;
const ROUNDS = 30;

export async function measureRotation(server, vault, tls) {
  const { postgres } = server;
  const [ours, theirs] = [await deployOne(server, { tls }), await vault?.addRole(tls)];
  const watcher = await postgres.connect();
  const committedAt = async ({ username }) => {
    const sql =
      'SELECT extract(epoch FROM pg_xact_commit_timestamp(xmin)) * 1000 AS at FROM pg_authid WHERE rolname = $1';
    return Number((await watcher.query(sql, [username])).rows[0].at);
  };
  const ledger = new DynamoDBClient(ours.sandbox.clientConfig);
  const touch = new UpdateItemCommand({
    TableName: ours.sandbox.output('LedgerTableName'),
    Key: { pk: { S: 'credential#orders/app' } },
    UpdateExpression: 'REMOVE nothing',
  });
  const samples = { keyturn: [], vault: [] };

  // The two take turns, so that both meet the same machine.
  for (let round = 0; round < WARM_UP + ROUNDS; round++) {
    await ours.sandbox.advance(1000);
    await setTimeout(50);
    const log = postgres.log.length;
    ours.calls.length = ours.invocations.length = 0;
    await ours.rotate();
    const { calls, invocations } = ours;
    const count = (list, pattern) => list.filter((each) => pattern.test(Object.values(each).join(' '))).length;
    const lines = postgres.log
      .slice(log)
      .split('\n')
      .map((line) => [line]);
    samples.keyturn.push({
      whole: calls.findLast(({ caller }) => caller.includes('Worker')).at - invocations[0].at,
      gap: calls.find(({ action }) => action === 'UpdateSecretVersionStage').at - (await committedAt(ours)),
      invocations: count(invocations, /Worker/),
      echoCalls: count(calls, /Dispatch/),
      calls: calls.length,
      secretCalls: count(calls, /secretsmanager/),
      secretWrites: count(calls, /secretsmanager (Put|Update)/),
      connections: count(lines, /connection received/),
      failedLogins: count(lines, /authentication failed/),
      bareLogin: await timed(() => logIn(postgres, ours.current(), tls)),
      bareCall: await timed(() => ledger.send(touch)),
    });

    await setTimeout(50);
    const started = preciseNow();
    await theirs?.rotate();
    const ended = preciseNow();
    if (!theirs) continue;
    await logIn(postgres, await theirs.current(), tls);
    const proved = preciseNow() - started;
    samples.vault.push({ whole: ended - started, proved, gap: ended - (await committedAt(theirs)) });
  }

  const memory = peakMemory(ours.cloud);
  await Promise.all([watcher.end(), ours.sandbox.stop()]);
  return { keyturn: { ...summarize(samples.keyturn), memory }, vault: theirs && summarize(samples.vault) };
}

async function timed(work) {
  const started = preciseNow();
  await work();
  return preciseNow() - started;
}

async function logIn({ host, port, ca }, { username: user, password }, tls) {
  const client = new pg.Client({ host, port, user, password, database: 'postgres', ssl: tls && { ca } });
  await client.connect();
  void client.end();
}

/** Medians of times, with the worst gap, and the most of each count. */
function summarize(all) {
  const samples = all.slice(WARM_UP);
  const of = (key) => samples.map((sample) => sample[key]);
  const most = Object.fromEntries(Object.keys(samples[0]).map((key) => [key, Math.max(...of(key))]));
  const times = ['whole', 'proved', 'gap', 'bareLogin', 'bareCall'].map((key) => [key, median(of(key))]);
  return { ...most, ...Object.fromEntries(times), worstGap: most.gap };
}
