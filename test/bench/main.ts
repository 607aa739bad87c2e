/** `npm run bench`. Prints the tables of docs/performance.md. A missed target is reported, and is no error. */
import '../support/stay-local.js';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus, totalmem } from 'node:os';
import { parseArgs } from 'node:util';
import { runCommand } from '../../sandbox/lifetime.js';
import { chartOf } from './chart.js';
import { measureFiles } from './files.js';
import { runFleet } from './fleet.js';
import { loadedBytes } from './footprint.js';
import { measureLoad, ROTATIONS } from './load.js';
import { measurePools } from './pools.js';
import { measureRotation } from './rotation.js';
import { NODE, startPostgres } from './stage.js';
import { startVault } from './vault.js';

const PARTS = { rotation, load, files, fleet, pools };

await runCommand(main, { interrupted: 130, of: () => 1 });

async function main(defer) {
  const { values, positionals } = parseArgs({ allowPositionals: true, options: { chart: { type: 'string' } } });
  const names = positionals.length > 0 ? positionals : Object.keys(PARTS);
  if (!names.every((name) => Object.hasOwn(PARTS, name)))
    throw new Error(`Usage: npm run bench -- [${Object.keys(PARTS).join('] [')}] [--chart FILE]`);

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
    row("Vault's whole rotation", (run) => ms(run.vault?.whole)),
    row("Keyturn's whole rotation", (run) => ms(run.keyturn.whole)),
    row("Target: at most twice Vault's", (run) => against(run.keyturn.whole, 2 * run.vault?.whole)),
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

async function fleet(server) {
  const runs = [];
  for (const options of [{ size: 100 }, { size: 1000 }, { size: 1000, deadShare: 0.1 }])
    runs.push(await runFleet(server, options));
  const row = (name, cell) => [name, ...runs.map(cell)];
  table('All due at once', [
    row('Credentials', ({ size, dead }) => `${size}${dead ? `, and ${dead} on a dead database` : ''}`),
    row('Rotated (changes)', ({ rotated, changes }) => `${rotated} (${changes})`),
    row('Failures, dead letters', ({ failures, refused, deadLetters }) => `${failures + refused}, ${deadLetters}`),
    row('Rotations a second (target: 20)', ({ perSecond }) => perSecond.toFixed(1)),
    row('Milliseconds per credential', ({ perSecond }) => Math.round(1000 / perSecond)),
    row('Throttled writes', ({ throttled }) => throttled),
    row('Most sessions at once', ({ connections }) => connections),
    row('Peak memory of a worker, MiB', ({ memory }) => Math.ceil(memory)),
    row('An idle sweep: calls, items read', ({ idleSweep }) => `${idleSweep.calls}, ${idleSweep.items}`),
  ]);
}
