/**
 * The keys of a database that only some engines have. They are the same in a config, in a definition and as props. Each
 * engine's facts say which of them it takes.
 */
import * as z from 'zod';
import { DURATION_PATTERN } from '../duration.js';
import * as field from '../fields.js';
import { isHostPattern } from '../host-patterns.js';
import { CACHE_USER_ID } from '../names.js';
import { shellCommand } from '../shell-command.js';

const MOST_OPTIONS_BYTES = 4096;

export const engineSettings = z.object({
  allowHosts: z
    .array(z.string().refine(isHostPattern, { error: 'must be a host, *.DOMAIN, or a range such as 10.0.0.0/16' }))
    .max(50)
    .optional()
    .describe("For Valkey and MongoDB: other hosts that may get the admin's login when a server names them as nodes."),
  allowUnsaved: field.flag
    .optional()
    .describe('For Valkey: accept a server that cannot save its users, and so forgets a change when it restarts.'),
  elasticache: z
    .strictObject({
      service: field.word(['elasticache', 'memorydb']).optional().describe('Default: elasticache.'),
      userIds: z
        .record(z.string(), z.string().regex(CACHE_USER_ID, { error: "must be a user's id at ElastiCache" }))
        .optional()
        .describe("Each user name's id, where the two differ."),
    })
    .optional()
    .describe("For Valkey: change passwords through ElastiCache's or MemoryDB's API."),
  authSource: field.sqlName.optional().describe('For MongoDB: the database that holds the users. Default: admin.'),
  program: shellCommand.optional().describe('For custom, with store: the shell command that answers requests.'),
  function: z
    .string()
    .regex(/^arn:[\w-]+:lambda:[\w-]+:\d{12}:function:[\w-]+(:[\w$-]+)?$/, {
      error: 'must be the ARN of a Lambda function',
    })
    .optional()
    .describe('For custom, in a stack: the Lambda function that answers requests.'),
  options: z
    .record(z.string(), z.unknown())
    .refine(isSmallJson, { error: `must be at most ${MOST_OPTIONS_BYTES} bytes as JSON` })
    .optional()
    .describe('For custom: passed on in each request. Not for secrets.'),
  timeout: z
    .string()
    .regex(DURATION_PATTERN, { error: 'must be a duration such as 10s' })
    .optional()
    .describe('For custom: how long one request may take. Default: 10s.'),
});

export type EngineSettings = z.output<typeof engineSettings>;

function isSmallJson(value: unknown): boolean {
  try {
    return Buffer.byteLength(JSON.stringify(value)) <= MOST_OPTIONS_BYTES;
  } catch {
    // A YAML alias can make a value hold itself.
    return false;
  }
}
