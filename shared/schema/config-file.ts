/** Reads a config file. If the file is wrong, the error names the line. */
import { dirname } from 'node:path';
import { isScalar, LineCounter, parseDocument, visit, type Document, type Node } from 'yaml';
import * as z from 'zod';
import { loadCertificates } from './config-certificates.js';
import { Expansion } from './config-expand.js';
import { placeholderWarnings } from './config-placeholders.js';
import { invisibleReportOf, plainTypeMessage, problemsOf, reportOf, type Problem } from './config-problems.js';
import { stateSchema, type StateConfig } from './config-store.js';
import { configSchema, declaresNothing, type Config } from './config.js';
import { messageOf } from './errors.js';
import { withoutInvisible } from './invisible.js';
import { quote } from './outside-text.js';
import { readAtMost } from './read-at-most.js';
import { decodeText, MOST_DEPTH, tooDeepAt } from './text.js';

export class ConfigError extends Error {
  override readonly name = 'ConfigError';
}

const MAX_BYTES = 2 ** 20;
const MAX_ALIASES = 20_000;
const QUOTE_VARIABLES = '. Inside { } or [ ], put quotes around a value that has ${env:NAME}.';

/** What the reader has learnt about a file, besides its contents. */
export interface Reading {
  readonly warnings: string[];
  /** The variables that chose a server, a user or a role, with their values. Empty if there are none. */
  readonly environment: Record<string, string>;
}

/** A config that was built in code has no `reading`. */
export type ReadConfig = Config & { readonly reading?: Reading };

interface Parsed<Data> {
  readonly data: Data;
  readonly reading: Reading;
  readonly report: (problems: Problem[]) => string;
}

/** The config, with each `tls.ca` replaced by the text of the file that it names. */
export function readConfig(path: string): ReadConfig {
  const { data: config, reading, report } = read(path, configSchema);
  if (declaresNothing(config))
    throw new ConfigError(`${quote(path, 1000)} has no databases. Its state section is for "keyturn state" alone.`);
  const problems = loadCertificates(config, dirname(path));
  if (problems.length > 0) throw new ConfigError(report(problems));
  return { ...config, reading };
}

/** Reads the `state` section alone. The rest may name variables and files that Terraform is yet to provide. */
export function readStateConfig(path: string): { state: StateConfig; reading: Reading } {
  const { data, reading } = read(path, z.object({ state: stateSchema }));
  return { ...data, reading };
}

function read<Data>(path: string, schema: z.ZodType<Data>): Parsed<Data> {
  const file = quote(path, 1000);
  const text = readText(path, file);
  const parsed = parse(file, text, schema);
  if ('refusal' in parsed)
    throw new ConfigError(invisibleCauseOf(file, text, schema, parsed.refusal) ?? parsed.refusal);
  return parsed;
}

/**
 * Returns a report of the file's invisible characters, if they caused the error. To find out, it parses the text again
 * without them: if the error is then gone or different, they were the cause.
 */
function invisibleCauseOf(file: string, text: string, schema: z.ZodType, refusal: string): string | undefined {
  const report = invisibleReportOf(file, text);
  if (report === '') return undefined;
  const again = parse(file, withoutInvisible(text), schema);
  return 'refusal' in again && again.refusal === refusal ? undefined : report;
}

function parse<Data>(file: string, text: string, schema: z.ZodType<Data>): Parsed<Data> | { refusal: string } {
  const deep = tooDeepAt(text);
  if (deep) return { refusal: `${file}, line ${deep}: nested more deeply than the limit of ${MOST_DEPTH} levels` };
  const lineCounter = new LineCounter();
  const document = parseDocument(text, {
    // Every scalar stays as it was typed, so that the user 007 and the release 1.10 are not taken for numbers.
    schema: 'failsafe',
    merge: true,
    lineCounter,
    prettyErrors: false,
    // The library's check for duplicate keys takes quadratic time. `prepare` does the same check in linear time.
    uniqueKeys: false,
  });
  const mistake = syntaxMistake(document) ?? prepare(document);
  if (mistake) {
    const { line } = lineCounter.linePos(mistake.offset);
    const hint = /[[{].*(?<!["'])\$\{env:/.test(text.split('\n')[line - 1]?.slice(0, 1000) ?? '')
      ? QUOTE_VARIABLES
      : '';
    return { refusal: `${file}, line ${line}: ${mistake.message}${hint}` };
  }

  let data: unknown;
  try {
    data = document.toJS({ maxAliasCount: MAX_ALIASES });
  } catch (error) {
    return { refusal: `${file}: ${quote(messageOf(error))}` };
  }
  const report = (problems: Problem[]) => reportOf(file, problems, document, lineCounter);
  const expansion = new Expansion(data, schema, process.env);
  if (expansion.problems.length > 0) return { refusal: report(expansion.problems) };
  const result = schema.safeParse(expansion.data, { error: plainTypeMessage, reportInput: true });
  if (!result.success)
    return { refusal: report(result.error.issues.flatMap(problemsOf).map((each) => expansion.withSource(each))) };
  const warnings = [...expansion.warnings, ...placeholderWarnings(document)];
  return { data: result.data, reading: { warnings, environment: expansion.environment }, report };
}

interface Mistake {
  readonly offset: number;
  readonly message: string;
}

function syntaxMistake({ errors, warnings }: Document): Mistake | undefined {
  const error = errors[0] ?? warnings[0];
  if (!error) return undefined;
  const message = error.code === 'MULTIPLE_DOCS' ? 'A second document starts here; keep one' : quote(error.message);
  return { offset: error.pos[0], message };
}

/**
 * Refuses duplicate keys and `__proto__`, turns empty values into null, and links each alias to its anchor. Returns the
 * first mistake in the file, if there is one.
 */
function prepare(document: Document): Mistake | undefined {
  const mistakes: Mistake[] = [];
  const anchors = new Map<string, Node>();
  const note = (node: Node) => void (node.anchor && anchors.set(node.anchor, node));
  visit(document, {
    Seq: (_, node) => note(node),
    Map(_, node) {
      note(node);
      const seen = new Set<unknown>();
      for (const { value, range } of node.items.map(({ key }) => key).filter(isScalar)) {
        const offset = range?.[0] ?? 0;
        if (value === '__proto__') mistakes.push({ offset, message: '__proto__ cannot be a key' });
        if (seen.has(value)) mistakes.push({ offset, message: 'Map keys must be unique' });
        seen.add(value);
      }
    },
    Scalar(role, node) {
      note(node);
      if (role !== 'key' && node.type === 'PLAIN' && /^(|~|null)$/.test(String(node.value))) node.value = null;
    },
    Alias(_, node) {
      // To resolve an alias, the library searches a list of all anchors and aliases, which is slow in a large file.
      // Give it a list that holds only the right anchor.
      const anchor = anchors.get(node.source);
      const search = node.resolve.bind(node);
      node.resolve = (root, context) => {
        if (!context) return anchor as ReturnType<typeof search>;
        context.aliasResolveCache = anchor ? [anchor] : [];
        return search(root, context);
      };
    },
  });
  return mistakes.sort((a, b) => a.offset - b.offset)[0];
}

function readText(path: string, file: string): string {
  let bytes: Buffer | undefined;
  try {
    bytes = readAtMost(path, MAX_BYTES);
  } catch (error) {
    throw new ConfigError(`Cannot read the config file ${file}: ${quote(messageOf(error), 1000)}`);
  }
  if (!bytes) throw new ConfigError(`${file} is larger than the limit of 1 MiB. Split it into several configs.`);
  const decoded = decodeText(bytes);
  if ('problem' in decoded) throw new ConfigError(`${file}, ${decoded.problem}`);
  return decoded.text;
}
