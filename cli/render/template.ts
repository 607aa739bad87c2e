/** The user's own format: any text, with placeholders such as `{{password}}` or `{{password | json}}`. */
import { closest } from 'fastest-levenshtein';
import { readAtMost } from '../../shared/schema/read-at-most.js';
import { messageOf } from '../../shared/schema/errors.js';
import { printableJson, quote } from '../../shared/schema/outside-text.js';
import { decodeText, lineAt } from '../../shared/schema/text.js';
import { escapeForUri, fieldOf, textOf } from '../../shared/secret-format/value.js';
import { shellWord } from './script-formats.js';
import { clientFilesOf, hasControlCharacter, RenderError, usesTls, type Source } from './source.js';

const MAX_BYTES = 2 ** 20;
/** Stands for the two braces themselves. */
const BRACES = '"{{"';

const hex = (char: string) => char.charCodeAt(0).toString(16).padStart(4, '0');

const FILTERS = new Map<string, (text: string) => string>([
  ['json', (text) => printableJson(JSON.stringify(text))],
  ['url', escapeForUri],
  ['shell', shellWord],
  ['xml', (text) => text.replace(/[&<>"'\p{C}]/gu, (char) => `&#${char.codePointAt(0)};`)],
  ['properties', (text) => text.replace(/[^!-[\]-~]/g, (char) => `\\u${hex(char)}`)],
]);

interface Placeholder {
  readonly name: string;
  readonly filter: ((text: string) => string) | undefined;
  /** Makes an error that names the placeholder's line. */
  readonly wrong: (problem: string) => RenderError;
}

export type Template = readonly (string | Placeholder)[];

export function readTemplate(path: string): Template {
  const text = readText(path);
  const parts: (string | Placeholder)[] = [];
  let end = 0;
  // Of three braces in a row the first is text, as in ODBC's PWD={{{password}}}.
  for (const { 0: whole, 1: inside, index } of text.matchAll(/\{\{(?!\{)(?:(.{0,200}?)\}\})?/g)) {
    const wrong = (problem: string) => new RenderError(`${path}, line ${lineAt(text, index)}: ${problem}.`);
    parts.push(text.slice(end, index), inside?.trim() === BRACES ? '{{' : placeholderOf(inside, wrong));
    end = index + whole.length;
  }
  // An editor that is saving the template may have left it empty, which must not empty the application's file.
  if (parts.every((part) => typeof part === 'string'))
    throw new RenderError(`The template ${path} has no placeholder, such as {{password}}.`);
  return [...parts, text.slice(end)];
}

function placeholderOf(inside: string | undefined, wrong: Placeholder['wrong']): Placeholder {
  if (inside === undefined)
    throw wrong(`"{{" is not closed on its line. For the braces themselves, write {{${BRACES}}}`);
  const [name = '', word, ...more] = inside.split('|').map((each) => each.trim());
  const filter = word === undefined ? undefined : FILTERS.get(word.toLowerCase());
  if (more.length > 0 || (word !== undefined && !filter))
    throw wrong(`a placeholder takes one filter, out of ${[...FILTERS.keys()].join(', ')}`);
  return { name, filter, wrong };
}

function readText(path: string): string {
  let bytes: Buffer | undefined;
  try {
    bytes = readAtMost(path, MAX_BYTES);
  } catch (error) {
    throw new RenderError(`Cannot read the template ${path}: ${messageOf(error)}.`);
  }
  if (!bytes) throw new RenderError(`The template ${path} is larger than the limit of 1 MiB.`);
  const decoded = decodeText(bytes);
  if ('problem' in decoded) throw new RenderError(`${path}, ${decoded.problem}`);
  return decoded.text;
}

export async function fillTemplate(template: Template, source: Source): Promise<string> {
  const isTls = usesTls(source);
  const namesCa = template.some((part) => typeof part !== 'string' && part.name.toLowerCase() === 'sslrootcert');
  const values = {
    dbname: '',
    sslcert: '',
    sslkey: '',
    ...source.fields,
    ...clientFilesOf(source),
    sslmode: isTls ? 'verify-full' : 'disable',
    sslrootcert: isTls && namesCa ? await source.caFile('pem') : '',
  };
  return template.map((part) => (typeof part === 'string' ? part : fill(part, values))).join('');
}

function fill({ name, filter, wrong }: Placeholder, values: Record<string, unknown>): string {
  const value = fieldOf(values, name);
  const text = typeof value === 'boolean' ? String(value) : textOf(value);
  if (value === undefined)
    throw wrong(`there is no "${quote(name, 60)}" (did you mean "${quote(closest(name, Object.keys(values)), 60)}"?)`);
  if (text === undefined) throw wrong(`the secret's "${quote(name, 60)}" is not text`);
  if (!filter && hasControlCharacter(text))
    throw wrong(`"${quote(name, 60)}" has a line break or another control character, so it needs a filter`);
  return filter ? filter(text) : text;
}
