import * as z from 'zod';
import { SUPPORTED_ENGINES } from './engine.js';
import * as field from './fields.js';
import { CREDENTIAL_ID_PATTERN } from './names.js';
import { scheduleProblem } from './schedule.js';

const tlsSchema = z.object({
  mode: z.enum(['verify-full', 'disable']),
  ca: field.certificates.optional(),
  serverName: field.host.optional(),
});

const scheduleSchema = z
  .object({
    expression: z.string(),
    timeZone: z.string().optional(),
    windowMinutes: field.wholeNumber(1, 1440).optional(),
  })
  .superRefine((schedule, context) => {
    const problem = scheduleProblem(schedule);
    if (problem) context.addIssue(problem);
  });

/** What was declared about a credential. It alone says where to connect and whose password to change. */
export const definitionSchema = z.object({
  id: z.string().regex(CREDENTIAL_ID_PATTERN),
  database: z.object({
    engine: z.enum(SUPPORTED_ENGINES),
    host: field.host,
    port: field.port,
    dbname: field.sqlName,
    tls: tlsSchema,
    adminSecret: field.secretId.optional(),
  }),
  username: field.sqlName,
  create: field.flag,
  secret: field.secretId,
  strategy: z.literal('in-place'),
  schedule: scheduleSchema,
  /** Absent means never. */
  checkEverySeconds: field.checkEverySeconds.optional(),
  onDrift: field.onDrift,
  passwordLength: field.passwordLength,
  rotateWhenChanged: z.record(z.string(), z.string()).optional(),
});

export type Definition = z.output<typeof definitionSchema>;
export type TlsSettings = z.output<typeof tlsSchema>;

/** Where a database is, in the words of a secret's value. */
export interface Coordinates {
  readonly engine: string;
  readonly host: string;
  readonly port: number;
  readonly dbname: string;
}
