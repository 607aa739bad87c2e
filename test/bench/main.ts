/** `npm run bench`. Prints the tables of docs/performance.md. A missed target is reported, and is no error. */
import '../support/stay-local.js';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { runCommand } from '../../sandbox/lifetime.js';
import setUpRun from '../support/global-setup.js';
import { buildRelease } from '../support/release.js';
import { chartOf } from './chart.js';
import { measureCommand, measureSilence } from './command.js';
import { measureFiles } from './files.js';
import { runFleet } from './fleet.js';
import { loadedBytes } from './footprint.js';
import { measureLoad, ROTATIONS } from './load.js';
import { measurePools } from './pools.js';
import { measureRotation } from './rotation.js';
import { simulateFleet } from './simulated-fleet.js';
import { median, NODE, startPostgres } from './stage.js';
import { startVault } from './vault.js';

const PARTS = { rotation, load, files, command, fleet, quota, pools };

await runCommand(main, { interrupted: 130, of: () => 1 });

async function main(defer) {
  const { values, positionals } = parseArgs({ allowPositionals: true, options: { chart: { type: 'string' } } });
  const names = positionals.length > 0 ? positionals : Object.keys(PARTS);
  if (!names.every((name) => Object.hasOwn(PARTS, name)))
    throw new Error(`Usage: npm run bench -- [${Object.keys(PARTS).join('] [')}] [--chart FILE]`);

  defer(setUpRun());
  const server = await startPostgres();
  defer(() => server.postgres.remove());
  const vault = await startVault(server);
  defer(async () => vault?.stop());
  const [{ server_version: version }] = await server.postgres.query('SHOW server_version');
  console.log(
    `${availableParallelism()} cores (${cpus()[0].model}), ${Math.round(totalmem() / 2 ** 30)} GiB. ` +
      `Node ${execFileSync(NODE, ['--version'], { encoding: 'utf8' }).trim()}, PostgreSQL ${version.split(' ')[0]}, ` +
      (vault ? `Vault ${vault.version}.` : 'no Vault: "npm run tools" installs it.'),
  );
  for (const name of names) await PARTS[name](server, vault, values);
}

function table(title, rows) {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => String(row[column]).length)));
  const line = (row) => `| ${row.map((cell, column) => String(cell).padEnd(widths[column])).join(' | ')} |`;
  console.log(
    ['', title, '', ...[rows[0], widths.map((width) => '-'.repeat(width)), ...rows.slice(1)].map(line)].join('\n'),
  );
}

function verdict(isMet) {
  return isMet ? 'met' : 'MISSED';
}

function ratio(value, most) {
  return `${value.toFixed(2)}, ${verdict(value <= most)}`;
}

async function rotation(server, vault) {
  const runs = [await measureRotation(server, vault, false), await measureRotation(server, vault, true)];
  const most = (key) => Math.max(...runs.map(({ keyturn }) => keyturn[key]));
  const bytes = await loadedBytes(server);
  const count = (name, value, limit) => [name, Math.ceil(value), `at most ${limit}`, verdict(value <= limit)];
  table('Per warm in-place rotation', [
    ['What', 'Keyturn', 'Target', ''],
    count('Worker invocations', most('invocations'), 1),
    count("Calls by the label event's echo", most('echoCalls'), 1),
    count('Secrets Manager calls', most('secretCalls'), 5),
    count('of which writes', most('secretWrites'), 2),
    count('All AWS calls', most('calls'), 10),
    count('New database connections', most('connections'), 2),
    count('of which failed logins', most('failedLogins'), 0),
    count('Code loaded, KB', bytes / 1000, 1000),
    count('Peak memory, MiB', most('memory'), 100),
  ]);

  const ms = (value) => value?.toFixed(1) ?? '-';
  const row = (name, cell) => [name, ...runs.map(cell)];
  const against = (ours, limit) => (vault ? verdict(ours <= limit) : '-');
  table('Median milliseconds', [
    ['What', 'No TLS', 'Verified TLS'],
    row("Keyturn's whole rotation", (run) => ms(run.keyturn.whole)),
    row("Vault's, then a read and one login", (run) => ms(run.vault?.proved)),
    row('Ratio (target: at most 2)', (run) => ratio(run.keyturn.whole / run.vault?.proved, 2)),
    row("Vault's rotation alone", (run) => ms(run.vault?.whole)),
    row('Ratio', (run) => ms(run.keyturn.whole / run.vault?.whole)),
    row(
      "Keyturn's current secret does not work (longest)",
      ({ keyturn }) => `${ms(keyturn.gap)} (${ms(keyturn.worstGap)})`,
    ),
    row("Target: within Vault's whole rotation", (run) => against(run.keyturn.gap, run.vault?.whole)),
    row("Vault's current secret does not work, at most", (run) => ms(run.vault?.gap)),
    row('For scale: one new login, alone', (run) => ms(run.keyturn.bareLogin)),
    row('For scale: one SDK call to the ledger, alone', (run) => ms(run.keyturn.bareCall)),
  ]);
}

async function load(server, vault, { chart }) {
  const results = await measureLoad(server, vault);
  const rows = Object.entries(results).map(([name, { failed, logins }]) => [name, `${failed.at(-1)} of ${logins}`]);
  table(`Under load, over ${ROTATIONS} rotations`, [['Who', 'Failed logins'], ...rows]);
  if (chart) writeFileSync(chart, chartOf(results));
}

async function files(server) {
  const results = Object.entries(await measureFiles(server, ROTATIONS));
  const rows = results.map(([name, { failures, logins }]) => [name, `${failures.length} of ${logins}`]);
  table(`With delivered files, over ${ROTATIONS} rotations and their retirements`, [['Who', 'Failed logins'], ...rows]);
}

function pools(server) {
  table('Processor time of a pool', measurePools(server));
}

async function command(server) {
  const released = await measureCommand(server, 100, (await buildRelease()).bin);
  const [small, large] = [await measureCommand(server, 100), await measureCommand(server, 1000)];
  const row = (name, cell) => [name, cell('apply'), cell('rotate')];
  table('The command', [
    ['What', 'A first apply', 'rotate --all'],
    row('Seconds for 100, at the release', (key) => released[key].seconds.toFixed(1)),
    row('Seconds for 100', (key) => small[key].seconds.toFixed(1)),
    row('Ratio (target: at most 0.5)', (key) => ratio(small[key].seconds / released[key].seconds, 0.5)),
    row('Seconds for 1,000', (key) => large[key].seconds.toFixed(1)),
    row('Ratio to 100 (target: at most 10)', (key) => ratio(large[key].seconds / small[key].seconds, 10)),
    row(
      'Peak memory for 1,000, MiB (target: under 150)',
      (key) => `${Math.ceil(large[key].memory)}, ${verdict(large[key].memory < 150)}`,
    ),
    row('Most sessions at once', (key) => large[key].connections),
  ]);
  const [one, twelve] = [await measureSilence(server, 1), await measureSilence(server, 12)];
  table('The command, with a silent server', [
    ['What', 'Seconds'],
    ['One credential on it', one.seconds.toFixed(1)],
    ['Twelve', twelve.seconds.toFixed(1)],
    ['Ratio (target: at most 2.5)', ratio(twelve.seconds / one.seconds, 2.5)],
    ['Until twelve on another server have rotated', twelve.untilLastChange.toFixed(1)],
    ['For scale: all 24, with neither server silent', twelve.healthySeconds.toFixed(1)],
  ]);
}

async function fleet(server) {
  const runs = {
    '1,000, at the release': await runFleet(server, { size: 1000, constructs: (await buildRelease()).constructs() }),
    '1,000': await runFleet(server, { size: 1000 }),
    '1,000, and 100 on a dead database': await runFleet(server, { size: 1000, deadShare: 0.1 }),
  };
  const [released, today] = Object.values(runs);
  const row = (name, cell) => [name, ...Object.values(runs).map(cell)];
  table('All due at once', [
    ['Credentials', ...Object.keys(runs)],
    row('Rotated (changes)', ({ rotated, changes }) => `${rotated} (${changes})`),
    row('Failures, dead letters', ({ failures, refused, deadLetters }) => `${failures + refused}, ${deadLetters}`),
    row('Rotations a second', ({ perSecond }) => perSecond.toFixed(1)),
    row("The worker's processor time for each, ms", ({ processor }) => processor.toFixed(1)),
    row('Ratio (target: at most 0.67)', (run) =>
      run === today ? ratio(run.processor / released.processor, 2 / 3) : '',
    ),
    row('Throttled writes', ({ throttled }) => throttled),
    row('Most sessions at once', ({ connections }) => connections),
    row('Peak memory of a worker, MiB', ({ memory }) => Math.ceil(memory)),
    row('An idle sweep: calls, items read', ({ idleSweep }) => `${idleSweep.calls}, ${idleSweep.items}`),
  ]);

  const { resetTimes, loneRotation } = await runFleet(server, { size: 1000, resets: 9 });
  const against = (name, time) => [name, Math.round(time), ratio(time / loneRotation, 5)];
  table('From the request to the announcement', [
    ['What', 'Milliseconds', 'In lone rotations (target: at most 5)'],
    ['A lone rotation', Math.round(loneRotation), ''],
    against('The first reset behind 1,000', resetTimes[0]),
    against('The median of the next eight', median(resetTimes.slice(1))),
  ]);
}

async function quota() {
  const rows = [];
  for (const [slowness, workers] of [
    [1, 4],
    [2, 4],
    [2, 8],
  ]) {
    const { shareOfQuota, throttled } = await simulateFleet({ size: 1000, slowness, workers });
    rows.push([slowness, workers, `${(100 * shareOfQuota).toFixed(0)}%, ${verdict(shareOfQuota >= 0.9)}`, throttled]);
  }
  table('1,000 in simulated time', [
    ['Waits, times the assumed', 'Workers', 'Share of the quota (target: 90%)', 'Throttled writes'],
    ...rows,
  ]);
}
