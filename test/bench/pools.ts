/** The processor time that the default TLS settings add to a pool of the built `keyturn/client`. */
import { execFileSync } from 'node:child_process';
import { POOLS_PROCESS } from './pools-process.js';
import { median, NODE } from './stage.js';

const [PROCESSES, POOLS] = [15, 12];
/** The most logins that a pool may add. For a later pool the target is nothing, and a tenth is within the noise. */
const TARGET = { first: 2, later: 0.1 };

const SERVERS = {
  "Its CA is in Node's store": { host: '127.0.0.1', isRdsCa: false },
  'RDS, by its own name': { host: 'orders.abc123.eu-west-1.rds.amazonaws.com', isRdsCa: true },
  'RDS, behind another name': { host: '127.0.0.1', isRdsCa: true },
};

/**
 * Returns the rows of a table. Each fresh process makes pools one after another, and logs in once through each, so that
 * what a pool puts off until its first connection counts too. The same is done with pools that are given one parsed CA.
 * The figures are the difference, and their unit is one such pool's login in a process that has warmed up.
 */
export function measurePools({ postgres, admin }, node = NODE) {
  const { port, ca, process: files } = postgres;
  const rows = Object.entries(SERVERS).map(([name, { host, isRdsCa }]) => {
    const file = files.write('pools.json', JSON.stringify({ ...admin, host, port, dbname: 'postgres' }));
    const env = { ...process.env, NODE_EXTRA_CA_CERTS: isRdsCa ? undefined : files.path('ca.pem') };
    const run = (isGiven) => {
      const settings = JSON.stringify({ file, port, ca, count: POOLS, isGiven, isRdsCa });
      return JSON.parse(execFileSync(node, ['-e', POOLS_PROCESS, settings], { env }));
    };
    const runs = Array.from({ length: PROCESSES }, () => ({ given: run(true), byDefault: run(false) }));

    const first = (kind) => median(runs.map((each) => each[kind][0]));
    const later = (kind) => median(runs.flatMap((each) => each[kind].slice(1)));
    const added = (timeOf, most) => {
      const logins = (timeOf('byDefault') - timeOf('given')) / later('given');
      return `${logins.toFixed(2)} ${logins < most ? 'met' : 'MISSED'}`;
    };
    return [name, later('given').toFixed(1), added(first, TARGET.first), added(later, TARGET.later)];
  });
  return [['Server', 'One login, ms', 'First pool, in logins (under 2)', 'Later pools (nothing)'], ...rows];
}
