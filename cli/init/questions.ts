/** The questions that `keyturn init` asks on a terminal. It leaves out each one that a flag has answered. */
import { factsOf } from '../../shared/schema/engines/index.js';
import { messageOf } from '../../shared/schema/errors.js';
import { joinHost } from '../../shared/schema/host.js';
import { printable } from '../../shared/schema/outside-text.js';
import { flagProblem, type Answers, type TextFlag } from './answers.js';
import { readConnectionUri } from './connection-uri.js';
import type { Terminal } from './terminal.js';

const AWS_FLAGS = ['adminSecret', 'secret', 'vpc', 'subnets', 'securityGroup', 'stackName'] as const;

/** `onAws` is called as soon as it is known that a stack is wanted, and may throw to end the questions. */
export async function askQuestions(terminal: Terminal, flags: Answers, onAws: () => void): Promise<Answers> {
  const ask = async <Flag extends TextFlag>(flag: Flag, question: string) =>
    flags[flag] ??
    (await terminal.ask(question, (answer) => {
      const problem = flagProblem(flag, answer);
      return problem && `The answer ${problem}.`;
    }));

  console.error('Press Enter to take the default in brackets, or to fill a value in later.');
  const uriQuestion = 'Connection URI, as in postgres://app@db.example.com/orders (not shown as you type)';
  const text = await terminal.ask(uriQuestion, uriProblem, { isHidden: true });
  const uri = text === undefined ? undefined : readConnectionUri(text);
  if (uri) console.error(printable(`${factsOf(uri.engine).title} at ${joinHost(uri.host, uri.port)}`));
  const engine = uri ? flags.engine : await ask('engine', 'Engine [postgres]');

  const isAws = AWS_FLAGS.some((flag) => flags[flag] !== undefined);
  const isLocal = flags.local === true || flags.adminPasswordEnv !== undefined;
  const local =
    isLocal || (!isAws && (await terminal.choose('Where should Keyturn run?', ['aws', 'local'])) === 'local');
  if (!local) onAws();

  const user = await ask('user', `User to rotate [${uri?.username ?? 'app'}]`);
  const existing =
    flags.existing ??
    (flags.secret !== undefined || (await terminal.choose('Does that user exist already?', ['no', 'yes'])) === 'yes');
  const admin = await ask('admin', 'Admin that changes its password [keyturn]');
  const knowsTrust = flags.tls === 'disable' || uri?.tls === 'off' || uri?.caFile !== undefined;
  const caFile = knowsTrust ? flags.caFile : await ask('caFile', "The server's CA file [the RDS CAs and public roots]");
  const answers = { ...flags, uri: text, engine, local, user, existing, admin, caFile };
  if (local) return answers;

  const adminSecret = await ask('adminSecret', "The admin's secret in Secrets Manager [a new name]");
  const secret = existing ? await ask('secret', "The user's secret in Secrets Manager [a new name]") : undefined;
  const vpc = await ask('vpc', 'VPC id');
  if (vpc === false) return { ...answers, adminSecret, secret };
  const subnets = await ask('subnets', 'Private subnet ids, separated by commas');
  const securityGroup = await ask('securityGroup', "The database's security group id");
  return { ...answers, adminSecret, secret, vpc, subnets, securityGroup };
}

function uriProblem(text: string): string | undefined {
  try {
    return void readConnectionUri(text);
  } catch (error) {
    return messageOf(error);
  }
}
