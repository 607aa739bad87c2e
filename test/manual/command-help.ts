/** What the built command says of itself in `--help`. */
import pLimit from 'p-limit';
import { runCli } from '../support/cli.js';

/** The global options, and each command's own options and arguments. An option is found by its flag. */
export async function readHelp() {
  const limit = pLimit(2);
  const top = await helpOf();
  const names = [...section(top, 'Commands').matchAll(/^ {2}([a-z-]+)/gm)].map(([, name]) => name);
  const commands = await Promise.all(
    names
      .filter((name) => name !== 'help')
      .map(async (name) => {
        const help = await limit(helpOf, name);
        const operands = help.split('\n')[0].match(/<\S+>|\[(?!options)\S+\]/g) ?? [];
        const least = operands.filter((each) => each.startsWith('<')).length;
        const most = operands.some((each) => each.includes('...')) ? Infinity : operands.length;
        const options = optionsOf(help);
        options.delete('--help');
        return [name, { options, least, most }];
      }),
  );
  return { options: optionsOf(top), commands: new Map(commands) };
}

async function helpOf(...command) {
  const { status, stdout, stderr } = await runCli([...command, '--help']);
  if (status !== 0) throw new Error(stderr);
  return stdout;
}

function section(help, title) {
  return help.split('\n\n').find((part) => part.startsWith(`${title}:`));
}

function optionsOf(help) {
  const entries = section(help, 'Options').split(/\n {2}(?=-)/);
  return new Map(
    entries.slice(1).map((entry) => {
      const [, flag, value] = /(--[\w-]+)( <)?/.exec(entry);
      const choices = /\(choices:(.*?)\)/s.exec(entry)?.[1];
      return [flag, { takesValue: value !== undefined, choices: choices && JSON.parse(`[${choices}]`) }];
    }),
  );
}
