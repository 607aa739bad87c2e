/** Reads a config file. If the file is wrong, the error names the line. */
import { dirname } from 'node:path';
import { isScalar, LineCounter, parseDocument, visit, type Document, type Node } from 'yaml';
import { loadCertificates } from './config-certificates.js';
import { invisibleReportOf, plainTypeMessage, problemsOf, reportOf, type Problem } from './config-problems.js';
import { configSchema, type Config } from './config.js';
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

type Parsed = { config: Config; report: (problems: Problem[]) => string } | { refusal: string };

/** The config, with each `tls.ca` replaced by the text of the file that it names. */
export function readConfig(path: string): Config {
  const file = quote(path, 1000);
  const text = readText(path, file);
  const parsed = parse(file, text);
  if ('refusal' in parsed) throw new ConfigError(invisibleCauseOf(file, text, parsed.refusal) ?? parsed.refusal);
  const problems = loadCertificates(parsed.config, dirname(path));
  if (problems.length > 0) throw new ConfigError(parsed.report(problems));
  return parsed.config;
}

/**
 * Returns a report of the file's invisible characters, if they caused the error. To find out, it parses the text again
 * without them: if the error is then gone or different, they were the cause.
 */
function invisibleCauseOf(file: string, text: string, refusal: string): string | undefined {
  const report = invisibleReportOf(file, text);
  if (report === '') return undefined;
  const again = parse(file, withoutInvisible(text));
  return 'refusal' in again && again.refusal === refusal ? undefined : report;
}

function parse(file: string, text: string): Parsed {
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
  if (mistake) return { refusal: `${file}, line ${lineCounter.linePos(mistake.offset).line}: ${mistake.message}` };

  let data: unknown;
  try {
    data = document.toJS({ maxAliasCount: MAX_ALIASES });
  } catch (error) {
    return { refusal: `${file}: ${quote(messageOf(error))}` };
  }
  const report = (problems: Problem[]) => reportOf(file, problems, document, lineCounter);
  const result = configSchema.safeParse(data, { error: plainTypeMessage, reportInput: true });
  return result.success
    ? { config: result.data, report }
    : { refusal: report(result.error.issues.flatMap(problemsOf)) };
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
