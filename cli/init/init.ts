/** `keyturn init`. It writes files and prints what to do next, and connects to nothing. */
import { resolve } from 'node:path';
import type { GlobalOptions } from '../context.js';
import { EXIT, UsageError } from '../exit.js';
import { Output } from '../output.js';
import { checkFlags, type Answers } from './answers.js';
import { cdkJsonText, configText } from './config-text.js';
import { readConnectionUri } from './connection-uri.js';
import { refuseExisting, writeNewFiles } from './new-files.js';
import { nextSteps, type Step } from './next-steps.js';
import { askQuestions } from './questions.js';
import { setupOf } from './setup.js';
import { Cancelled, Terminal } from './terminal.js';

const CDK_JSON = 'cdk.json';

export async function init(global: GlobalOptions, argument: string | undefined, flags: Answers): Promise<number> {
  const { config: file = 'keyturn.yaml', stack, json = false } = global;
  const output = new Output(json);
  if (stack !== undefined) throw new UsageError('init writes a config. To name its stack, use --stack-name.');
  if (file === '' || resolve(file) === resolve(CDK_JSON)) throw new UsageError('Give --config another file name.');
  if (argument !== undefined && flags.uri !== undefined) throw new UsageError('Give one URI, not two.');
  const uri = argument ?? flags.uri;
  if (uri !== undefined && readConnectionUri(uri).hasPassword)
    output.warn(
      "warning: The URI's password is neither used nor saved. Leave it out next time: other processes can see a " +
        "command's arguments, and your shell may keep them.",
    );
  checkFlags(flags);
  refuseExisting(file, 'Edit it, or name a new file with --config.');

  const asks = uri === undefined && !flags.yes && !json && process.stdin.isTTY && process.stderr.isTTY;
  const answers = asks ? await ask(flags) : { ...flags, uri };
  if (!answers) {
    output.warn('Nothing was written.');
    return EXIT.interrupted;
  }
  if (!answers.local) refuseCdkApp();
  const setup = setupOf(answers, file);
  const { text, placeholders } = configText(setup);
  const steps = nextSteps(setup, placeholders);
  const files = new Map([[file, text]]);
  if (!answers.local) files.set(CDK_JSON, cdkJsonText(file));
  writeNewFiles(files);

  for (const warning of setup.warnings) output.warn(`warning: ${warning}`);
  const [written, credential] = [[...files.keys()], `${setup.databaseKey}/${setup.userKey}`];
  const commandsOf = (wanted: Step['id']) => steps.find(({ id }) => id === wanted)?.commands.join('\n');
  const summary = `Wrote ${written.join(' and ')}, for the credential ${credential}. What is left to do:`;
  const result = { files: written, credential, placeholders, sql: commandsOf('admin'), next: commandsOf('run'), steps };
  output.result([summary, ...steps.map(describe)].join('\n\n'), result);
  return EXIT.done;
}

/** Returns undefined if the person gave up. */
async function ask(flags: Answers): Promise<Answers | undefined> {
  const terminal = new Terminal();
  try {
    return await askQuestions(terminal, flags, refuseCdkApp);
  } catch (error) {
    if (error instanceof Cancelled) return undefined;
    throw error;
  } finally {
    terminal.close();
  }
}

function refuseCdkApp(): void {
  refuseExisting(CDK_JSON, "Run init in a new folder, or use Keyturn's constructs in the CDK app that is here.");
}

function describe({ text, commands }: Step, index: number): string {
  const block = commands.map((command) => `\n     ${command}`).join('');
  return `${index + 1}. ${text}${block && `\n${block}`}`;
}
