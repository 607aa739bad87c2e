/** Results go to stdout; progress and errors go to stderr. With --json, each line of either is a JSON value. */
import { styleText } from 'node:util';
import { DAY, HOUR, MINUTE, SECOND } from '../shared/schema/duration.js';
import { FAILURES, messageOf } from '../shared/schema/errors.js';
import type { KeyturnEvent } from '../shared/schema/events.js';
import { CREDENTIAL_ID_PATTERN, DETAIL_TYPE } from '../shared/schema/names.js';
import { printable, printableJson } from '../shared/schema/outside-text.js';
import { UNKNOWN_VERSION } from '../shared/core/index.js';
import { codeOf, type ErrorCode } from './exit.js';

type Colour = 'green' | 'yellow' | 'red';
export type Cell = string | { text: string; colour: Colour };

const GAP = '  ';
const PROGRESS_AFTER = 2 * SECOND;
const PROGRESS_EVERY = 10 * SECOND;

export class Output {
  /** `inTurn` is for one of several tasks that run at once. It holds each line back until that task's turn has come. */
  constructor(
    readonly isJson: boolean,
    private readonly inTurn?: (print: () => void) => void,
  ) {}

  /** Prints a result: `data` with --json, and otherwise `text`. */
  result(text: string, data: unknown): void {
    if (this.isJson) this.json(data);
    else this.stdout(printable(text));
  }

  /** Prints `data` as JSON, with or without --json. */
  json(data: unknown): void {
    this.stdout(printableJson(JSON.stringify(data)));
  }

  /** Prints a remark on what a command did. With --json it goes to stderr, so that stdout holds only results. */
  say(text: string): void {
    if (this.isJson) this.warn(text);
    else this.stdout(printable(text));
  }

  /** Prints a note on stderr. With --json, one that starts with "warning: " is marked as a warning. */
  warn(text: string): void {
    const message = text.replace(/^warning: /, '');
    if (this.isJson) this.jsonOnStderr({ [message === text ? 'note' : 'warning']: { message } });
    else this.stderr(printable(text));
  }

  /** `subject` is the credential, membership or document that the error is about. */
  error(message: string, { code, subject }: { code: ErrorCode; subject?: string | undefined }): void {
    const credential = subject !== undefined && CREDENTIAL_ID_PATTERN.test(subject) ? subject : undefined;
    const whole = subject === undefined ? message : `${subject}: ${message}`;
    if (this.isJson) return this.jsonOnStderr({ error: { code, message: whole, credential } });
    const text = code in FAILURES ? `${whole} (${code})` : whole;
    this.stderr(`${paint('red', 'error:', process.stderr)} ${printable(text)}`);
  }

  /** Prints what was thrown. */
  failure(error: unknown, subject?: string): void {
    this.error(messageOf(error), { code: codeOf(error), subject });
  }

  event(event: KeyturnEvent): void {
    // Without --json, a failure is not printed here. The code that decides the exit status prints it on stderr.
    if (this.isJson || event['detail-type'] !== DETAIL_TYPE.failed)
      this.result(`${event.detail.credential}: ${describe(event)}`, event);
    const warnings = ('warnings' in event.detail && event.detail.warnings) || [];
    for (const warning of warnings) this.warn(`warning: ${event.detail.credential}: ${warning}`);
  }

  /** Prints a table, or `data` with --json. A first cell that would make it wider than `width` gets its own lines. */
  table(rows: Cell[][], data: unknown, width = Infinity): void {
    if (this.isJson) return this.result('', data);
    const textOf = (cell: Cell = '') => printable((typeof cell === 'string' ? cell : cell.text).replaceAll('\n', ' '));
    const widthOf = (column: number, most = Infinity) =>
      rows.map((row) => textOf(row[column]).length).reduce((a, b) => (b > most ? a : Math.max(a, b)), 0);
    const others = (rows[0] ?? []).slice(1).map((_, index) => widthOf(index + 1));
    const widths = [
      widthOf(
        0,
        others.reduce((rest, each) => rest - each - GAP.length, width),
      ),
      ...others,
    ];
    for (const [first, ...rest] of rows) {
      const isTooWide = textOf(first).length > (widths[0] ?? 0);
      if (isTooWide) this.paragraph(textOf(first), width);
      const cells = [isTooWide ? '' : (first ?? ''), ...rest].map((cell, column) => {
        const text = column === rest.length ? textOf(cell) : textOf(cell).padEnd(widths[column] ?? 0);
        return typeof cell === 'string' ? text : paint(cell.colour, text, process.stdout);
      });
      this.stdout(cells.join(GAP).trimEnd());
    }
  }

  /** Text in lines of at most `width`, all but the first indented. A word is cut only if it is longer than a line. */
  paragraph(text: string, width: number): void {
    const room = width - GAP.length;
    const lines = printable(text).match(new RegExp(`\\S.{0,${room - 1}}(?=\\s|$)|\\S{${room}}`, 'g')) ?? [];
    this.stdout(lines.join(`\n${GAP}`));
  }

  /** Waits for the work, and prints a progress line now and then if it takes more than two seconds. */
  async progress<Result>(what: () => string, work: Promise<Result>): Promise<Result> {
    // Several credentials at once have one line for all.
    if (this.inTurn) return work;
    const started = Date.now();
    const tell = () => {
      this.warn(`${what()} (${span(Date.now() - started)}) ...`);
      timer = setTimeout(tell, PROGRESS_EVERY);
    };
    let timer = setTimeout(tell, PROGRESS_AFTER);
    return work.finally(() => clearTimeout(timer));
  }

  private stdout(line: string): void {
    this.print(() => console.log(line));
  }

  private stderr(line: string): void {
    this.print(() => console.error(line));
  }

  private jsonOnStderr(data: unknown): void {
    this.stderr(printableJson(JSON.stringify(data)));
  }

  private print(now: () => void): void {
    if (this.inTurn) this.inTurn(now);
    else now();
  }
}

const COLOURS: Record<string, Colour> = {
  ok: 'green',
  failing: 'red',
  failed: 'red',
  drift: 'red',
  overdue: 'red',
  'too-old': 'red',
};

/** A table cell that shows a state of health, or a check's result, in its colour. */
export function coloured(word: string): Cell {
  return { text: word, colour: COLOURS[word] ?? 'yellow' };
}

export function time(at: number): string {
  return new Date(at).toISOString().replace(/\.\d+/, '');
}

export function span(milliseconds: number): string {
  const [size, unit] = (
    [
      [DAY, 'd'],
      [HOUR, 'h'],
      [MINUTE, 'm'],
    ] as const
  ).find(([length]) => milliseconds >= length) ?? [SECOND, 's'];
  return `${Math.max(0, Math.floor(milliseconds / size))}${unit}`;
}

function describe(event: KeyturnEvent): string {
  switch (event['detail-type']) {
    case DETAIL_TYPE.changed:
      return `changed (${event.detail.reason}); version ${event.detail.versionId}`;
    case DETAIL_TYPE.retired:
      return event.detail.versionId === UNKNOWN_VERSION
        ? 'retired the password that the user had before Keyturn'
        : `retired version ${event.detail.versionId}`;
    case DETAIL_TYPE.drift:
      return event.detail.oldVersionId === undefined
        ? 'drift: the database refuses the stored password'
        : `drift: the old password of version ${event.detail.oldVersionId} works again`;
    case DETAIL_TYPE.failed:
      return event.detail.message;
  }
}

function paint(colour: Colour, text: string, stream: NodeJS.WriteStream): string {
  return stream.isTTY && !process.env.NO_COLOR ? styleText(colour, text) : text;
}
