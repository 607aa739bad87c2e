/** The messages of the job queue. In zod's small form, since this is all the parsing that a rotation does. */
import * as z from 'zod/mini';
import { CREDENTIAL_ID_PATTERN } from './names.js';
import { attributionShape } from './requester.js';

const credential = z.string().check(z.regex(CREDENTIAL_ID_PATTERN));
const request = {
  requestId: z.string().check(z.minLength(1), z.maxLength(256)),
  action: z.enum(['rotate', 'reset']),
  endGrace: z.optional(z.boolean()),
  terminateSessions: z.optional(z.boolean()),
  ...attributionShape,
};
const check = { kind: z.literal('check'), repair: z.boolean() };

/** What an operator asks for, and waits for the answer to. */
const commandSchema = z.union([
  z.object({ kind: z.enum(['settle', 'doctor', 'sessions', 'discover']) }),
  z.object({ kind: z.literal('resume'), ...attributionShape }),
  /** With `checksNow`, it looks for drift even if no check is due. */
  z.object({ kind: z.literal('apply'), checksNow: z.optional(z.boolean()) }),
  z.object({ kind: z.literal('request'), ...request }),
  z.object(check),
  z.object({ kind: z.literal('pause'), milliseconds: z.int().check(z.positive()), ...attributionShape }),
  z.object({ kind: z.literal('import'), versionId: z.string(), ...attributionShape }),
]);

/** Which credential, and why. All but requests and commands are hints, safe to lose or repeat. */
const jobSchema = z.union([
  z.object({ cause: z.enum(['schedule', 'sweep', 'deploy', 'label', 'database']), credential }),
  z.object({ cause: z.literal('request'), credential, ...request }),
  z.object({ cause: z.literal('command'), credential, commandId: z.string(), command: commandSchema }),
]);

const membershipCommandSchema = z.union([
  z.object({ kind: z.enum(['apply', 'doctor']) }),
  z.object(check),
  /** No time at all ends a pause. */
  z.object({ kind: z.literal('pause'), milliseconds: z.int().check(z.nonnegative()) }),
]);

const membershipJobSchema = z.object({
  cause: z.enum(['sweep', 'deploy', 'database', 'command']),
  membership: z.string().check(z.minLength(1)),
  command: z.optional(z.intersection(membershipCommandSchema, z.object({ id: z.string() }))),
});

export const messageSchema = z.union([jobSchema, membershipJobSchema]);

export type Command = z.output<typeof commandSchema>;
export type Job = z.output<typeof jobSchema>;
export type MembershipCommand = z.output<typeof membershipCommandSchema>;
export type MembershipJob = z.output<typeof membershipJobSchema>;
export type Message = z.output<typeof messageSchema>;

export const STEPS = ['createSecret', 'setSecret', 'testSecret', 'finishSecret'] as const;

/** One of Secrets Manager's steps. It never comes through the queue. */
export interface StepJob {
  readonly cause: 'step';
  readonly credential: string;
  readonly secret: string;
  readonly step: (typeof STEPS)[number];
  /** The id of the version that the rotation is to make. */
  readonly token: string;
}

/** Whether the message asks for a reset, from an event or from the command. */
export function isReset(message: Message): boolean {
  const request = message.cause === 'command' ? message.command : message;
  return request !== undefined && 'action' in request && request.action === 'reset';
}
