/** What `keyturn init` is told, by flags or on the terminal, and the rule for each value. */
import { resolve } from 'node:path';
import * as z from 'zod';
import { idOf, key } from '../../shared/schema/config-fields.js';
import { ENGINES, findEngine, isConnectedTo } from '../../shared/schema/engines/index.js';
import * as field from '../../shared/schema/fields.js';
import { readAtMost } from '../../shared/schema/read-at-most.js';
import { UsageError } from '../exit.js';

export interface Answers extends Partial<Record<Exclude<TextFlag, 'vpc'>, string>> {
  readonly uri?: string;
  readonly local?: boolean;
  readonly existing?: boolean;
  /** False after `--no-vpc`. */
  readonly vpc?: string | false;
  readonly yes?: boolean;
}

export type TextFlag = keyof typeof RULES;

const isKnown = (spelling: string) => {
  const found = findEngine(spelling);
  return 'engine' in found && isConnectedTo(found.engine);
};

const RULES = {
  engine: z.string().refine(isKnown, { error: `must be one of ${ENGINES.filter(isConnectedTo).join(', ')}` }),
  name: key.refine(isUsableKey, { error: 'is reserved; use another key' }),
  user: field.sqlName,
  admin: field.sqlName,
  adminPasswordEnv: z.string().regex(/^[A-Za-z_]\w*$/, { error: 'must be the name of an environment variable' }),
  caFile: z.string().superRefine((path, context) => {
    const problem = caProblem(path);
    if (problem) context.addIssue(problem);
  }),
  serverName: field.host,
  tls: z.enum(['verify-full', 'disable'], { error: 'must be verify-full or disable' }),
  adminSecret: field.secretId,
  secret: field.secretId,
  vpc: idOf('vpc'),
  subnets: z.string().regex(/^subnet-\w+(, ?subnet-\w+)*$/, {
    error: 'must be ids that start with subnet-, separated by commas',
  }),
  securityGroup: idOf('sg'),
  stackName: z.string().regex(/^[A-Za-z][A-Za-z0-9-]{0,127}$/, {
    error: 'must be letters, digits and "-", starting with a letter',
  }),
} satisfies Record<string, z.ZodType>;

/** Throws for the first flag whose value is wrong. */
export function checkFlags(flags: Answers): void {
  for (const flag of Object.keys(RULES) as TextFlag[]) {
    const value = flags[flag];
    const problem = typeof value === 'string' && flagProblem(flag, value);
    if (problem) throw new UsageError(`--${flag.replace(/[A-Z]/g, (char) => `-${char.toLowerCase()}`)} ${problem}.`);
  }
}

export function flagProblem(flag: TextFlag, value: string): string | undefined {
  return textProblem(value, RULES[flag]);
}

/** Says what is wrong with a value. It never repeats the value, which may be a password in the wrong place. */
export function textProblem(value: string, rule: z.ZodType): string | undefined {
  if (/[\p{C}\p{Zl}\p{Zp}]/u.test(value)) return 'must have no line break, and no control or invisible character';
  if (/:\/\/|(password|pwd)=/i.test(value)) return 'must not hold a connection string';
  return rule.safeParse(value).error?.issues[0]?.message;
}

/** Whether a name can be the key of a database or a user. The config reader ignores keys that start with "x-". */
export function isUsableKey(name: string): boolean {
  return key.safeParse(name).success && name !== '__proto__' && !name.startsWith('x-');
}

function caProblem(path: string): string | undefined {
  try {
    const bytes = readAtMost(resolve(path), field.MAX_CA_BYTES);
    return bytes
      ? field.certificates.safeParse(bytes.toString()).error?.issues[0]?.message
      : field.TOO_MANY_CERTIFICATES;
  } catch (error) {
    return `must name a file that can be read (${(error as NodeJS.ErrnoException).code})`;
  }
}
