/** The two forms of `wait`: for a credential of a config or a stack, and for an RDS master, which needs neither. */
import { InvalidArgumentError, Option, type Command } from 'commander';
import { QUIET_PERIOD } from '../../shared/core/index.js';
import { HOUR, SECOND } from '../../shared/schema/duration.js';
import { messageOf } from '../../shared/schema/errors.js';
import { certificates, MAX_CA_BYTES, rdsId, TOO_MANY_CERTIFICATES } from '../../shared/schema/fields.js';
import { readAtMost } from '../../shared/schema/read-at-most.js';
import { Context, type GlobalOptions } from '../context.js';
import { EXIT, UsageError } from '../exit.js';
import { Output } from '../output.js';
import { wait } from './check.js';
import { duration } from './duration-option.js';

interface Options {
  readonly timeout: number;
  readonly rdsCluster?: string;
  readonly rdsInstance?: string;
  readonly region?: string;
  readonly secret?: string;
  readonly dbname?: string;
  readonly caFile?: string;
  readonly login: boolean;
  readonly quietPeriod?: number;
}

export function addWait(program: Command): void {
  const forRds = [
    new Option('--region <name>', "the database's Region (default: as for AWS's own command)").argParser(region),
    new Option('--secret <name>', "the master's secret, if RDS does not manage its password").argParser(nonEmpty),
    new Option('--dbname <name>', 'the database to log in to (default: the one that RDS created)').argParser(nonEmpty),
    new Option('--ca-file <path>', "the CAs to trust (default: RDS's and the public roots)"),
    new Option('--no-login', 'do not log in').conflicts(['dbname', 'caFile']),
    new Option(
      '--quiet-period <duration>',
      `how long a new or busy database must stay unchanged (default: ${QUIET_PERIOD / SECOND}s)`,
    ).argParser(duration),
  ];
  const command = program
    .command('wait [id]')
    .description('return when a credential or an RDS master has settled and works, and print its version')
    .addOption(new Option('--timeout <duration>', 'give up after this long').argParser(duration).default(HOUR, '1h'))
    .addOption(
      new Option('--rds-cluster <id>', "wait for this cluster's master, with no config or stack")
        .argParser(identifier)
        .conflicts('rdsInstance'),
    )
    .addOption(new Option('--rds-instance <id>', 'the same for an instance').argParser(identifier))
    .addHelpText('after', '\nExamples:\n  keyturn wait orders/master\n  keyturn --json wait --rds-cluster orders');
  for (const option of forRds) command.addOption(option);

  command.action(async (id: string | undefined, options: Options) => {
    const global = program.opts<GlobalOptions>();
    const database = options.rdsCluster ?? options.rdsInstance;
    if (database !== undefined && id === undefined) {
      process.exitCode = await waitForMaster(new Output(global.json ?? false), database, options);
      return;
    }
    if (database !== undefined || id === undefined)
      throw new UsageError('Name one thing to wait for: a credential, --rds-cluster or --rds-instance.');
    const stray = forRds.find((option) => command.getOptionValueSource(option.attributeName()) === 'cli');
    if (stray) throw new UsageError(`${stray.long} needs --rds-cluster or --rds-instance.`);
    process.exitCode = await wait(await Context.open(global), id, options);
  });
}

async function waitForMaster(output: Output, id: string, options: Options): Promise<number> {
  const { rdsCluster, caFile, login: logsIn, quietPeriod = QUIET_PERIOD } = options;
  const kind = rdsCluster === undefined ? 'instance' : 'cluster';
  const ca = caFile === undefined ? undefined : readCa(caFile);
  const { settledMaster } = await import('../rds/settled-master.js');
  let awaited = 'an answer from RDS';
  const { master, warning } = await output.progress(
    () => `The ${kind} ${id}: waiting for ${awaited}`,
    settledMaster({ ...options, kind, id, ca, logsIn, quietPeriod }, (what) => (awaited = what)),
  );
  if (warning) output.warn(`warning: ${warning}`);
  output.result(`${master.secretArn} ${master.versionId}`, master);
  return EXIT.done;
}

function readCa(path: string): string {
  try {
    const bytes = readAtMost(path, MAX_CA_BYTES);
    const checked = bytes && certificates.safeParse(bytes.toString());
    if (checked?.success) return checked.data;
    throw new UsageError(`--ca-file ${path} ${checked?.error.issues[0]?.message ?? TOO_MANY_CERTIFICATES}.`);
  } catch (error) {
    throw error instanceof UsageError ? error : new UsageError(`Cannot read --ca-file: ${messageOf(error)}.`);
  }
}

function identifier(text: string): string {
  if (rdsId.safeParse(text).success) return text;
  throw new InvalidArgumentError('Give its identifier, such as orders, and not an ARN or a host.');
}

function region(text: string): string {
  if (/^[a-z]+(-[a-z]+)+-\d+$/.test(text)) return text;
  throw new InvalidArgumentError('Give a Region such as eu-west-1.');
}

function nonEmpty(text: string): string {
  if (text !== '') return text;
  throw new InvalidArgumentError('Give a name.');
}
