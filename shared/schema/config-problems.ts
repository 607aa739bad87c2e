/** Turns what is wrong with a config into a short report, with a line number for each problem. */
import { closest } from 'fastest-levenshtein';
import { isAlias, isMap, isNode, isScalar, isSeq, type Document, type LineCounter, type Pair } from 'yaml';
import type * as z from 'zod';
import { DELIVERY_ENTRIES } from './config-deliver.js';
import { configSchema } from './config.js';
import { firstInvisible } from './invisible.js';
import { quote } from './outside-text.js';
import { choicesAt, choicesOf, fixedKeys } from './schema-walk.js';

export type Path = readonly PropertyKey[];

export interface Problem {
  readonly path: Path;
  /** A function if the message is slow to work out. Only the first few problems are shown, so most are never called. */
  readonly message: string | (() => string);
}

const MAX_PROBLEMS = 20;

export function reportOf(file: string, problems: readonly Problem[], document: Document, lines: LineCounter): string {
  const offsetOf = locator(document);
  const sorted = problems
    .map((problem) => ({ ...problem, line: lines.linePos(offsetOf(problem.path)).line }))
    .sort((a, b) => a.line - b.line);
  return firstOf(file, sorted, ({ line, path, message }) => {
    const place = quote(path.map(String).join('.'), 200) || 'the file';
    return `line ${line}: ${place}: ${quote(typeof message === 'string' ? message : message(), 400)}`;
  });
}

/** Reports the first invisible character on each line, ignoring comments. Returns "" if there is none. */
export function invisibleReportOf(file: string, text: string): string {
  const found = text.split('\n').flatMap((content, index) => {
    const first = firstInvisible(content.replace(/(?:^|[ \t])#.*/s, ''));
    return first ? [{ line: index + 1, ...first }] : [];
  });
  return firstOf(
    file,
    found,
    ({ line, index, name }) =>
      `line ${line}, column ${index + 1}: YAML reads the character ${name} as part of a word. ` +
      'Delete it, and type a plain space if one belongs there.',
  );
}

function firstOf<Item>(file: string, items: readonly Item[], describe: (item: Item) => string): string {
  const shown = items.slice(0, MAX_PROBLEMS).map((item) => `${file}, ${describe(item)}`);
  const more = items.length - shown.length;
  return [...shown, ...(more > 0 ? [`${file}: and ${more} more.`] : [])].join('\n');
}

/** Replaces zod's message for a value of the wrong type with one in a config author's words. */
export function plainTypeMessage(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code !== 'invalid_type') return undefined;
  if (issue.input === undefined) return 'is required';
  const expected = { object: 'keys with values', record: 'keys with values', array: 'a list', string: 'one value' };
  const wanted = expected[issue.expected as keyof typeof expected] ?? issue.expected;
  return issue.input === null ? `is empty; give it ${wanted}` : `must be ${wanted}`;
}

/** The issue must have its `input`. */
export function problemsOf(issue: z.core.$ZodIssue): Problem[] {
  const isDelivery = issue.path.at(-2) === 'deliver' && typeof issue.path.at(-1) === 'number';
  return isDelivery ? deliveryProblems(issue) : problemsIn(configSchema, issue);
}

function problemsIn(schema: z.ZodType, issue: z.core.$ZodIssue): Problem[] {
  if (issue.code === 'invalid_key') return [{ path: issue.path, message: issue.issues[0]?.message ?? issue.message }];
  if (issue.code !== 'unrecognized_keys') return [issue];
  return issue.keys.map((key) => ({
    path: [...issue.path, key],
    message: () => unknownKey(quote(key, 100), fixedKeys(issue.path.reduce(choicesAt, choicesOf(schema)))),
  }));
}

/** zod judges an entry of `deliver` as every kind at once. Only the kind whose key the entry has is of use. */
function deliveryProblems(issue: z.core.$ZodIssue): Problem[] {
  const { path, input } = issue;
  const kinds = Object.entries(DELIVERY_ENTRIES).filter(([kind]) => Object.hasOwn(Object(input) as object, kind));
  const [, schema] = kinds[0] ?? [];
  if (kinds.length > 1)
    return [{ path, message: `has both ${kinds.map(([kind]) => kind).join(' and ')}; give each an entry of its own` }];
  if (!schema || issue.code === 'custom') return [issue];
  // zod may report an unknown key by itself, and has then reported the entry's other problems too.
  const { issues = [] } = schema.safeParse(input, { error: plainTypeMessage }).error ?? {};
  return issues
    .filter((each) => issue.code === 'invalid_union' || (each.code === issue.code && each.path.length === 0))
    .flatMap((each) => problemsIn(schema, each))
    .map((problem) => ({ ...problem, path: [...path, ...problem.path] }));
}

function unknownKey(key: string, known: string[]): string {
  const nearest = closest(
    key.toLowerCase(),
    known.map((name) => name.toLowerCase()),
  );
  return `unknown key "${key}"; did you mean "${known.find((name) => name.toLowerCase() === nearest)}"?`;
}

/**
 * Returns a function that finds a path's offset in the file. If the path is not all there, it finds the last key that
 * is. Each map is indexed once, so that a file with many problems is still reported quickly.
 */
function locator(document: Document): (path: Path) => number {
  const indexes = new Map<unknown, Map<unknown, Pair>>();
  const pairOf = (node: unknown, step: PropertyKey) => {
    if (!isMap(node)) return undefined;
    const index = indexes.get(node) ?? new Map(node.items.map((pair) => [isScalar(pair.key) && pair.key.value, pair]));
    indexes.set(node, index);
    return index.get(step);
  };
  return (path) => {
    let node: unknown = document.contents;
    let offset = 0;
    for (const step of path) {
      if (isAlias(node)) node = node.resolve(document);
      const pair = pairOf(node, step);
      const marker = isSeq(node) ? node.items[Number(step)] : pair?.key;
      if (!isNode(marker)) break;
      offset = marker.range?.[0] ?? offset;
      node = pair ? pair.value : marker;
    }
    return offset;
  };
}
