#!/usr/bin/env node
import { setFlagsFromString } from 'node:v8';
import { Command, CommanderError, InvalidArgumentError, Option } from 'commander';
import manifest from '../package.json' with { type: 'json' };
import { LONGEST_REASON } from '../shared/schema/requester.js';
import { EXIT, statusFor } from './exit.js';
import { apply } from './commands/apply.js';
import { check } from './commands/check.js';
import { addCheckTarget } from './commands/check-target.js';
import { discover } from './commands/discover.js';
import { doctor } from './commands/doctor.js';
import { duration } from './commands/duration-option.js';
import { withFileFlags, withShapeFlags } from './commands/file-options.js';
import { history } from './commands/history.js';
import { addInit } from './commands/init.js';
import { addKubernetesRole } from './commands/kubernetes-role.js';
import { pause, resume } from './commands/pause.js';
import { report, REPORT_FORMATS } from './commands/report.js';
import { reset } from './commands/reset.js';
import { rotate } from './commands/rotate.js';
import { sessions } from './commands/sessions.js';
import { run } from './commands/run.js';
import { addState } from './commands/state.js';
import { status } from './commands/status.js';
import { addSynth } from './commands/synth.js';
import { addUnlock } from './commands/unlock.js';
import { get, importKey, importValue } from './commands/value.js';
import { addWait } from './commands/wait.js';
import { watch } from './commands/watch.js';
import { withdraw } from './commands/withdraw.js';
import { Context, type GlobalOptions } from './context.js';
import { Output } from './output.js';

// Have V8 collect garbage once the heap has grown by a fifth. By default it lets the heap grow up to fourfold, which
// takes 40 MiB more with 1,000 credentials.
setFlagsFromString('--heap-growing-percent=20');
// The SDK is bundled at a fixed version, so its warning that later releases will drop this Node.js does not apply.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
// AWS's own command reads this variable, and the SDK does not.
if (!process.env.AWS_REGION && process.env.AWS_DEFAULT_REGION) process.env.AWS_REGION = process.env.AWS_DEFAULT_REGION;
// Ignore write errors. A closed pipe, as in `keyturn ... | head`, must not stop a rotation halfway.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);

// The words are searched here, since an error may come before the parser has reached the option.
const words = process.argv.slice(2);
const output = new Output(words.slice(0, words.includes('--') ? words.indexOf('--') : undefined).includes('--json'));

const program = new Command('keyturn')
  .description('Rotates database credentials, in a local store or through a deployed stack.')
  .version(manifest.version)
  .addOption(new Option('--config <file>', 'the config (default: keyturn.yaml)').conflicts('stack'))
  .option('--stack <name>', 'a deployed stack, in place of a config')
  .option('--json', 'print JSON, one value a line: results or events on stdout, errors on stderr')
  .option(
    '--parallel <count>',
    'how many credentials to work on at once (default: 24, or 1 with your own commands)',
    count,
  )
  .configureHelp({ showGlobalOptions: true })
  .configureOutput({ outputError: printUsageError })
  .exitOverride()
  .addHelpText(
    'after',
    `
Examples:
  keyturn apply
  keyturn --stack Keyturn rotate orders/app
  keyturn run orders/app -- psql

Exit status: 0 done; 1 failed; 2 wrong usage or config; 3 drift was left, something is unhealthy, or --dry-run found work.`,
  );

function command<Parts extends unknown[]>(
  usage: string,
  description: string,
  example: string,
  act: (context: Context, ...parts: Parts) => Promise<number>,
) {
  return program
    .command(usage)
    .description(description)
    .addHelpText('after', `\nExample:\n  keyturn ${example}`)
    .action(
      async (...parts: Parts) =>
        void (process.exitCode = await act(await Context.open(program.opts<GlobalOptions>()), ...parts)),
    );
}

function printUsageError(whole: string, write: (text: string) => void): void {
  // The parser quotes a word that it does not know, and that may be a connection URI with its password.
  const text = whole.replace(/(:\/\/[^:/]*:).*@/, '$1[password]@');
  if (output.isJson) output.error(text.replace(/^error: /, '').trim(), { code: 'usage' });
  else write(text);
}

function count(text: string): number {
  if (/^[1-9]\d{0,2}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number from 1 to 999.');
}

function reasonOption(): Option {
  return new Option('--reason <text>', 'why, for the history').argParser((text) => {
    if (text.length <= LONGEST_REASON) return text;
    throw new InvalidArgumentError(`Give at most ${LONGEST_REASON} characters.`);
  });
}

addInit(program);
addSynth(program);
command(
  'apply',
  'create or adopt what is declared, and do whatever is due (local store only)',
  'apply --dry-run',
  apply,
)
  .option('--dry-run', 'show the plan, and change nothing')
  .option('--strict', 'look for drift now, and exit 3 if any is left');
command(
  'withdraw',
  'take back the memberships and access that this config added (local store only)',
  'withdraw --dry-run',
  withdraw,
).option('--dry-run', 'show the plan, and change nothing');
command('rotate [ids...]', 'rotate once', 'rotate --all --request-id "$PIPELINE_ID"', rotate)
  .option('--all', 'every credential')
  .option('--request-id <id>', 'rotate only if this id has not been seen')
  .option('--end-grace', 'cut short a grace period that is running')
  .addOption(reasonOption());
command(
  'reset [names...]',
  'end every older password now, through the admin, for credentials or databases',
  'reset orders/app --terminate-sessions',
  reset,
)
  .option('--all', 'every credential')
  .option('--yes', 'do not ask first')
  .option('--terminate-sessions', 'also end the open sessions')
  .addOption(reasonOption());
command('check [ids...]', 'look for drift', 'check orders/app --repair', check).option(
  '--repair',
  'set a new password where the stored one is refused',
);
command('pause [names...]', 'stop everything automatic, for credentials or databases', 'pause orders --for 6h', pause)
  .option('--all', 'every credential')
  .requiredOption('--for <duration>', 'how long', duration)
  .addOption(reasonOption());
command('resume [names...]', 'end a pause; with no name, every pause', 'resume orders', resume)
  .option('--all', 'every credential')
  .addOption(reasonOption());
addWait(program);
withShapeFlags(
  command(
    'get <id>',
    'print the current secret value, password included; by default as JSON',
    'get orders/app --format uri',
    get,
  ),
).option('--ca-file <path>', 'where to write the CAs that the output names (default: in ~/.local/share/keyturn)');
const EVERY = ['--every <duration>', 'how often to look (default: 1s, or 5s on a stack)'] as const;
withFileFlags(
  command('watch <id>', 'keep a file current until stopped', 'watch orders/app --file app.env --format dotenv', watch),
)
  .option('--reload <command>', 'a shell command to run after each change, until it succeeds')
  .option(...EVERY, duration);
command(
  'import <id>',
  'store an existing credential, read from stdin, once it logs in',
  'import orders/app < login.json',
  importValue,
).addOption(reasonOption());
command(
  'import-key <name>',
  'store a STACKIT key or a Proxmox or Kubernetes token, read from stdin (local store only)',
  'import-key stackit < key.json',
  importKey,
);
withFileFlags(
  command(
    'run <id> <command...>',
    'run a command with the credential in its environment',
    'run orders/app -- psql -c "select 1"',
    run,
  )
    .option('--watch', 'restart the command after each change; the other options need this')
    .option('--signal <name>', 'send this signal instead of restarting')
    .option('--stop-timeout <duration>', 'kill a command that has not stopped by then (default: 10s)', duration)
    .option(...EVERY, duration),
);
command('status', 'show health, age, next rotation, grace period and last error', 'status --check', status).option(
  '--check',
  'exit 3 if anything is unhealthy',
);
command('sessions <id>', 'show who is connected, and who is on the old credential', 'sessions orders/app', sessions);
command('report', 'one row for each credential, for an auditor', 'report --max-age 90d --format csv', report)
  .option('--max-age <duration>', 'exit 3 if a password is older', duration)
  .addOption(new Option('--format <format>', 'default: table').choices(REPORT_FORMATS));
command('discover [databases...]', 'list the logins that nothing here manages', 'discover orders', discover);
command('history <id>', 'show what changed, when and why', 'history orders/app', history);
command('doctor [names...]', 'check all that a rotation needs, and change nothing', 'doctor', doctor);
addUnlock(program);
addState(program);
addCheckTarget(program);
addKubernetesRole(program);

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.done : EXIT.usage;
  else {
    output.failure(error);
    process.exitCode = statusFor(error);
  }
}
