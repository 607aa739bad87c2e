/** The manual's shell lines, and the reference of commands. They share a file so that the help is read only once. */
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, it } from 'vitest';
import { EXIT } from '../../cli/exit.js';
import manifest from '../../package.json' with { type: 'json' };
import { readHelp } from './command-help.js';
import { blocksIn, codeIn, LANGUAGES, PAGES, readPage, rowsOf, textOf } from './markdown.js';
import { commandsIn } from './shell-words.js';

/** A word such as FORMAT or $FORMAT, in whose place the reader puts a value. */
const PLACEHOLDER = /^([A-Z_]+|\.\.\.|\$.*)$/;
let help;
beforeAll(async () => void (help = await readHelp()));

/** In a sentence a command may be named without its arguments, and a flag without its value. */
function problemsIn(text, { isWhole }) {
  return commandsIn(text).flatMap(([program, ...words]) => {
    if (program === 'keyturn') return keyturnProblem(words, isWhole) ?? [];
    if (program !== 'npm' || words[0] !== 'run') return [];
    const script = words.slice(1).find((word) => !word.startsWith('-'));
    return script === undefined || Object.hasOwn(manifest.scripts, script) ? [] : `there is no script ${script}`;
  });
}

function keyturnProblem(words, isWhole) {
  const operands = [];
  while (words.length > 0) {
    const word = words.shift();
    if (word === '--') operands.push(...words.splice(0));
    else if (!word.startsWith('-')) operands.push(word);
    else {
      const [flag, attached] = word.split('=');
      if (flag === '--help' || flag === '--version') isWhole = false;
      const option = help.options.get(flag) ?? help.commands.get(operands[0])?.options.get(flag);
      if (!option) return `${operands[0] ?? 'keyturn'} has no option ${flag}`;
      if (!option.takesValue) continue;
      const value = attached ?? (words[0]?.startsWith('--') ? undefined : words.shift());
      if (value === undefined && isWhole) return `${flag} needs a value`;
      if (value && !PLACEHOLDER.test(value) && option.choices?.includes(value) === false)
        return `${flag} cannot be ${value}`;
    }
  }
  const [name, ...given] = operands;
  if (name === undefined || PLACEHOLDER.test(name)) return undefined;
  const command = help.commands.get(name);
  if (!command) return `there is no command ${name}`;
  if (given.filter((word) => word !== '...').length > command.most) return `${name} has too many arguments`;
  return isWhole && given.length < command.least ? `${name} lacks an argument` : undefined;
}

function scriptProblems(text) {
  const { status, stderr } = spawnSync('bash', ['-n'], { input: text, encoding: 'utf8' });
  return status === 0 && stderr === '' ? problemsIn(text, { isWhole: true }) : [stderr];
}

/** Output is checked only in the lines that show what was typed. */
function outputProblems(text) {
  return [...text.matchAll(/^\$ ((?:.*\\\n)*.*)/gm)].flatMap(([, line]) => scriptProblems(line));
}

/** A sentence may leave out the program's name, as in `apply --strict`. */
function inlineProblems(text) {
  const [first, ...rest] = text.split(/\s+/);
  const isShort = help.commands.has(first) && rest.some((word) => word.startsWith('--'));
  return problemsIn(`${isShort ? 'keyturn ' : ''}${text.replace(/[\n[\]]/g, ' ')}`, { isWhole: false });
}

describe('shell lines', () => {
  const found = (nodes, problemsOf) =>
    nodes.flatMap(({ value, where }) => problemsOf(value).map((problem) => `${where}: ${problem}`));

  it('in scripts parse, and use real commands', () => {
    expect(found(blocksIn(LANGUAGES.shell), scriptProblems)).toEqual([]);
  });

  it('in output parse, and use real commands', () => {
    expect(found(blocksIn(LANGUAGES.output), outputProblems)).toEqual([]);
  });

  it('in sentences use real commands', () => {
    const pieces = PAGES.flatMap((page) => page.all('inlineCode'));
    expect(found(pieces, inlineProblems)).toEqual([]);
  });

  it.each([
    ['if true; then', 'syntax error', scriptProblems],
    ['STAGE=prod npx keyturn --json aply', 'no command aply', scriptProblems],
    ['true && keyturn apply \\\n  --all # every one', 'apply has no option --all', scriptProblems],
    ['eval "$(keyturn get orders/app --format xml)"', '--format cannot be xml', scriptProblems],
    ['keyturn run orders/app psql -c "select 1"', 'run has no option -c', scriptProblems],
    ['keyturn import < password.txt', 'lacks an argument', scriptProblems],
    ['keyturn status orders/app', 'too many arguments', scriptProblems],
    ['keyturn pause orders --for', '--for needs a value', scriptProblems],
    ['npm run -s sandpit', 'no script sandpit', scriptProblems],
    ['$ keyturn statos\nok', 'no command statos', outputProblems],
    ['keyturn reset --every', 'reset has no option --every', inlineProblems],
    ['apply --repair', 'apply has no option --repair', inlineProblems],
  ])('finds the mistake in %j', (text, problem, problemsOf) => {
    expect(problemsOf(text)).toEqual([expect.stringContaining(problem)]);
  });
});

describe('the reference of commands', () => {
  const page = readPage('docs/cli.md');
  const rows = rowsOf(page);
  const firstColumn = (header) => rows.filter((row) => row.header === header).flatMap(({ cells }) => codeIn(cells[0]));

  it('has a section for each command, and for no other', () => {
    const sections = page.all('heading').filter((heading) => codeIn(heading)[0] === textOf(heading));
    expect(sections.map(textOf).sort()).toEqual([...help.commands.keys()].sort());
  });

  it('has each command in its overview', () => {
    const listed = rows.filter(({ header }) => header === 'You want to').flatMap(({ cells }) => codeIn(cells[1]));
    expect(listed.sort()).toEqual([...help.commands.keys()].sort());
  });

  it('lists each option under its own command, and no other', () => {
    const listed = rows
      .filter(({ header }) => header === 'Option')
      .flatMap(({ heading, cells }) => codeIn(cells[0]).map((option) => `${heading}: ${option.split(' ')[0]}`));
    const real = [['Options of every command', help], ...help.commands].flatMap(([heading, { options }]) =>
      [...options.keys()].map((flag) => `${heading}: ${flag}`),
    );
    expect(listed.sort()).toEqual(real.sort());
  });

  it('lists the exit statuses', () => {
    expect(firstColumn('Exit status').map(Number)).toEqual(Object.values(EXIT));
  });

  it("lists the command's own error codes", () => {
    const [, union] = /type ErrorCode =(.*?);/s.exec(readFileSync('cli/exit.ts', 'utf8'));
    const codes = [...union.matchAll(/'(.*?)'/g)].map(([, code]) => code);
    expect(firstColumn('Code').sort()).toEqual(codes.sort());
  });
});
