/** Prepares a config's data for its schema: fills in `${env:NAME}`, and drops the `x-` keys. */
import { createHash } from 'node:crypto';
import type * as z from 'zod';
import type { Path, Problem } from './config-problems.js';
import { quote } from './outside-text.js';
import { choicesAt, choicesOf, fixedKeys } from './schema-walk.js';
import { shellCommand } from './shell-command.js';
import { MOST_DEPTH } from './text.js';

/** `${env:NAME}`, well formed or not. With a second dollar sign in front, it is plain text. */
const REFERENCE = /\$(\$?)\{env:([^{}$]*)(\}?)/g;
const NAME = /^[A-Za-z_]\w*$/;
/** Anything else that looks like a variable, such as `${STAGE}`. */
const LOOKALIKE = /\$\{(?!env:)[^}$]{1,100}\}+/;

/** The keys whose values say which server, user or role is meant. */
const IDENTIFYING = new Set(
  'host port dbname username credential database role group url instanceId stackitUserId authSource'.split(' '),
);

export class Expansion {
  readonly data: unknown;
  readonly problems: Problem[] = [];
  /** Each starts with the path of its key. */
  readonly warnings: string[] = [];
  /** The variables that each value was filled from, by its path. */
  private readonly sources = new Map<string, string[]>();
  private readonly identifying = new Map<string, string>();
  /** The objects that are being copied just now. An alias can make one hold itself. */
  private readonly parents = new Set<object>();

  constructor(
    data: unknown,
    schema: z.ZodType,
    private readonly env: NodeJS.ProcessEnv,
  ) {
    this.data = this.expand(data, choicesOf(schema), []);
  }

  /**
   * The variables that choose a server, a user or a role, and so tell this environment from others that use the same
   * file. Empty if `store.owner` has a variable, since that tells them apart already.
   */
  get environment(): Record<string, string> {
    return this.sources.has('store.owner') ? {} : Object.fromEntries([...this.identifying].sort());
  }

  /** Adds to a problem with a value which variables that value came from, since the file does not show it. */
  withSource(problem: Problem): Problem {
    const { path, message } = problem;
    const names = this.sources.get(path.join('.'));
    return names && typeof message === 'string'
      ? { path, message: `${message} (from $${names.join(', $')})` }
      : problem;
  }

  /** Returns a copy, because YAML's aliases put one object in several places. What no schema expects is left as it is. */
  private expand(value: unknown, choices: z.core.$ZodType[], path: Path): unknown {
    if (choices.length === 0 || path.length > MOST_DEPTH) return value;
    if (typeof value === 'string')
      return choices.includes(shellCommand) ? this.keepCommand(value, path) : this.fill(value, path);
    if (typeof value !== 'object' || value === null || this.parents.has(value)) return value;
    this.parents.add(value);
    const copy = this.expandEach(value, choices, path);
    this.parents.delete(value);
    return copy;
  }

  private expandEach(value: object, choices: z.core.$ZodType[], path: Path): unknown {
    const inner = (step: PropertyKey, each: unknown) => this.expand(each, choicesAt(choices, step), [...path, step]);
    if (Array.isArray(value)) return value.map((each, index) => inner(index, each));
    // Where the keys are names, as under `users`, "x-ray" is a name like any other.
    const hasFixedKeys = fixedKeys(choices).length > 0;
    const entries = Object.entries(value).filter(([key]) => !(hasFixedKeys && key.startsWith('x-')));
    for (const [key] of hasFixedKeys ? [] : entries) this.checkName(key, [...path, key]);
    return Object.fromEntries(entries.map(([key, each]) => [key, inner(key, each)]));
  }

  private fill(text: string, path: Path): string {
    this.warnOfLookalike(text, path);
    return text.replace(REFERENCE, (whole, escape: string, name: string, end: string) => {
      if (escape) return whole.slice(1);
      const isWellFormed = NAME.test(name) && end !== '';
      const value = isWellFormed && Object.hasOwn(this.env, name) ? this.env[name] : undefined;
      if (value === undefined) {
        const message = isWellFormed
          ? `the environment variable ${name} is not set`
          : `${quote(whole, 60)} is not of the form \${env:NAME}, which takes no spaces and no default`;
        this.problems.push({ path, message });
        return whole;
      }
      if (value === '') this.warn(path, `the environment variable ${name} is empty`);
      this.note(name, value, path);
      return value;
    });
  }

  private note(name: string, value: string, path: Path): void {
    this.sources.set(path.join('.'), [...(this.sources.get(path.join('.')) ?? []), name]);
    if (path[0] === 'kubernetes' || path.some((step) => step === 'rotateWhenChanged' || step === 'admin')) return;
    // A custom target's options may hold anything, so only a digest of them is kept.
    const digest = () => createHash('sha256').update(value).digest('hex').slice(0, 8);
    if (IDENTIFYING.has(String(path.at(-1))) && path[2] !== 'options') this.identifying.set(name, value);
    else if (path[2] === 'options' && !this.identifying.has(name)) this.identifying.set(name, digest());
  }

  private keepCommand(command: string, path: Path): string {
    const name = /\$\{env:([A-Za-z_]\w*)\}/.exec(command)?.[1];
    if (name)
      this.warn(path, `\${env:${name}} is not filled in here, because this is a shell command. Write "$${name}".`);
    return command;
  }

  private checkName(key: string, path: Path): void {
    if (key.includes('${env:')) this.problems.push({ path, message: 'is a key, and ${env:NAME} works only in values' });
    else if (LOOKALIKE.test(key)) this.warn(path, 'is taken as it is written, since variables work only in values');
  }

  private warnOfLookalike(text: string, path: Path): void {
    const found = LOOKALIKE.exec(text)?.[0];
    const name = found && (/^\$\{(\w+)\}$/.exec(found)?.[1] ?? 'NAME');
    if (found)
      this.warn(path, `${quote(found)} is taken as it is written. To read the environment, write \${env:${name}}.`);
  }

  private warn(path: Path, message: string): void {
    this.warnings.push(`${quote(path.join('.'), 200)}: ${message}`);
  }
}
