import { createInterface } from 'node:readline';
import { Writable } from 'node:stream';
import { printable } from '../../shared/schema/outside-text.js';

/** Ctrl-C or Ctrl-D was pressed at a question. */
export class Cancelled extends Error {}

/** Asks questions on the terminal. They go to stderr, so that stdout holds only the result. */
export class Terminal {
  private isHidden = false;
  private readonly echo = new Writable({
    write: (chunk: Buffer, _, done) => {
      if (!this.isHidden) process.stderr.write(chunk);
      done();
    },
  });
  // With a history, the up arrow would show a hidden answer at the next question.
  private readonly reader = createInterface({
    input: process.stdin,
    output: Object.assign(this.echo, { columns: process.stderr.columns }),
    terminal: true,
    historySize: 0,
  });
  private readonly lines = this.reader[Symbol.asyncIterator]();

  /** Asks until `problemOf` finds nothing wrong. An empty answer gives undefined. */
  async ask(
    question: string,
    problemOf: (answer: string) => string | undefined,
    { isHidden = false } = {},
  ): Promise<string | undefined> {
    for (;;) {
      const answer = await this.read(`${printable(question)}: `, isHidden);
      const problem = answer === '' ? undefined : problemOf(answer);
      if (problem === undefined) return answer || undefined;
      console.error(printable(problem));
    }
  }

  /** Asks for one of the words, or its first letter. The first word is the default. */
  async choose<const Word extends string>(question: string, words: [Word, ...Word[]]): Promise<Word> {
    const find = (answer: string) => words.find((word) => word.startsWith(answer.toLowerCase()));
    const choices = words.join(' or ');
    const answer = await this.ask(`${question} (${choices}) [${words[0]}]`, (text) =>
      find(text) ? undefined : `Answer ${choices}.`,
    );
    return find(answer ?? '') ?? words[0];
  }

  close(): void {
    this.reader.close();
  }

  private async read(prompt: string, isHidden: boolean): Promise<string> {
    this.reader.setPrompt(prompt);
    this.reader.prompt();
    this.isHidden = isHidden;
    const line = await this.lines.next();
    this.isHidden = false;
    if (isHidden || line.done) process.stderr.write('\n');
    if (line.done) throw new Cancelled();
    return line.value.trim();
  }
}
