/** Splits shell text into its simple commands. It knows quotes, comments, pipes and redirections, and expands nothing. */

const WORD = String.raw`(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"|&;()<>\\])+`;
const TOKEN = new RegExp(String.raw`#[^\n]*|\d?[<>]+&? *${WORD}|(?<end>[\n|&;()])|(?<word>${WORD})`, 'gs');
/** What may stand before the name of a program. */
const PREFIX = /^(\w+=.*|npx|sudo|exec|env|time|if|then|else|do|while|until|!|\{)$/s;

/** Each command as a list of words, without quotes. A command inside a quoted `$(...)` counts too. */
export function commandsIn(text) {
  const commands = [[]];
  const nested = [];
  for (const { groups } of text.replaceAll('\\\n', ' ').matchAll(TOKEN)) {
    if (groups.end) commands.push([]);
    if (!groups.word) continue;
    for (const [, inner] of groups.word.matchAll(/\$\((.*?)\)/gs)) nested.push(...commandsIn(inner));
    const words = commands.at(-1);
    if (words.length > 0 || !PREFIX.test(groups.word)) words.push(groups.word.replace(/(['"])(.*?)\1/gs, '$2'));
  }
  return [...commands.filter((words) => words.length > 0), ...nested];
}
