/** Results go to stdout; progress and errors go to stderr. */
import { styleText } from 'node:util';
import { DAY, HOUR, MINUTE, SECOND } from '../shared/schema/duration.js';
import type { KeyturnEvent } from '../shared/schema/events.js';
import { DETAIL_TYPE } from '../shared/schema/names.js';

type Colour = 'green' | 'yellow' | 'red';
export type Cell = string | { text: string; colour: Colour };

const PROGRESS_AFTER = 2 * SECOND;
const PROGRESS_EVERY = 15 * SECOND;

export class Output {
  constructor(readonly isJson: boolean) {}

  /** `data` with --json, else `text`. */
  result(text: string, data: unknown): void {
    console.log(this.isJson ? JSON.stringify(data) : printable(text));
  }

  /** A remark on what a command did. With --json, stdout is for events alone. */
  say(text: string): void {
    (this.isJson ? console.error : console.log)(printable(text));
  }

  warn(text: string): void {
    console.error(printable(text));
  }

  error(text: string): void {
    console.error(`${paint('red', 'error:', process.stderr)} ${printable(text)}`);
  }

  event(event: KeyturnEvent): void {
    // A failure is told on stderr, by whoever decides the exit status.
    if (this.isJson || event['detail-type'] !== DETAIL_TYPE.failed)
      this.result(`${event.detail.credential}: ${describe(event)}`, event);
  }

  table(rows: Cell[][], data: unknown): void {
    if (this.isJson) return console.log(JSON.stringify(data));
    const textOf = (cell: Cell = '') => printable(typeof cell === 'string' ? cell : cell.text);
    const widths = (rows[0] ?? []).map((_, column) => Math.max(...rows.map((row) => textOf(row[column]).length)));
    for (const row of rows) {
      const cells = row.map((cell, column) => {
        const text = column === row.length - 1 ? textOf(cell) : textOf(cell).padEnd(widths[column] ?? 0);
        return typeof cell === 'string' ? text : paint(cell.colour, text, process.stdout);
      });
      console.log(cells.join('  ').trimEnd());
    }
  }

  /** Says what is going on, if it takes a while. */
  async progress<Result>(what: () => string, work: Promise<Result>): Promise<Result> {
    const started = Date.now();
    const tell = () => {
      this.warn(`${what()} (${span(Date.now() - started)}) ...`);
      timer = setTimeout(tell, PROGRESS_EVERY);
    };
    let timer = setTimeout(tell, PROGRESS_AFTER);
    return work.finally(() => clearTimeout(timer));
  }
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
      return `retired version ${event.detail.versionId}`;
    case DETAIL_TYPE.drift:
      return 'drift: the database refuses the stored password';
    case DETAIL_TYPE.failed:
      return event.detail.message;
  }
}

function paint(colour: Colour, text: string, stream: NodeJS.WriteStream): string {
  return stream.isTTY && !process.env.NO_COLOR ? styleText(colour, text) : text;
}

/** A name or a server's message must not be able to steer the terminal. */
function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n]/gu, '?');
}
