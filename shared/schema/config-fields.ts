/** The schemas of values that several sections of `keyturn.yaml` have. */
import * as z from 'zod';
import { DURATION_PATTERN, MINUTE, parseDuration } from './duration.js';
import * as field from './fields.js';
import { KEY_PATTERN, KEY_RULE } from './names.js';
import { checkPasswordPolicy, passwordPolicyShape } from './password-policy.js';
import { DEFAULT_SCHEDULE, scheduleProblem, type Schedule } from './schedule.js';

export const matching = (pattern: RegExp, what: string) => z.string().regex(pattern, { error: `must be ${what}` });
export const idOf = (prefix: string) => matching(new RegExp(`^${prefix}-\\w+$`), `an id that starts with ${prefix}-`);
export const arnOf = (service: string, resource: string, what: string) =>
  matching(new RegExp(`^arn:[\\w-]+:${service}:[\\w-]*:(\\d{12}|aws):${resource}\\S+$`), `the ARN of ${what}`);

export const duration = matching(DURATION_PATTERN, 'a duration such as 90s, 15m, 2h or 30d');
export const kmsKeyArn = arnOf('kms', 'key/', 'a KMS key, not of an alias');
export const key = z.string().regex(KEY_PATTERN, { error: `is not a valid key; ${KEY_RULE}` });

/** Normalizes a schedule's spaces and letter case: a cron's fields in upper case, and the rest in lower case. */
function normalizeSchedule(text: string): string {
  return text
    .trim()
    .replace(/\s+/g, ' ')
    .toLowerCase()
    .replace(/^cron\(.*/, (cron) => `cron${cron.slice(4).toUpperCase()}`);
}

let timeZones: Map<string, string> | undefined;

/** Corrects the letter case of a time zone's name. Node accepts any case, but AWS may not. */
function normalizeTimeZone(text: string): string {
  timeZones ??= new Map(['UTC', ...Intl.supportedValuesOf('timeZone')].map((name) => [name.toLowerCase(), name]));
  return timeZones.get(text.toLowerCase()) ?? text;
}

export const timing = {
  schedule: z
    .string()
    .overwrite(normalizeSchedule)
    .optional()
    .describe(`rate(...), cron(...) or manual. Default: ${DEFAULT_SCHEDULE}.`),
  timeZone: z.string().overwrite(normalizeTimeZone).optional().describe('For cron. Default: UTC.'),
  window: duration.optional().describe('For cron: rotate at any moment this long after the time.'),
};

type Timing = z.output<z.ZodObject<typeof timing>>;

export function scheduleOf({ schedule = DEFAULT_SCHEDULE, timeZone, window }: Timing): Schedule {
  return {
    expression: schedule,
    timeZone,
    windowMinutes: window === undefined ? undefined : parseDuration(window) / MINUTE,
  };
}

export function checkTiming(value: Timing, context: z.RefinementCtx): void {
  const message = scheduleProblem(scheduleOf(value));
  if (message) context.addIssue({ code: 'custom', path: ['schedule'], message });
}

export const checkEvery = field.checkEvery.describe(
  'How often to log in to look for drift, or never. Default: 1h, or never on a cluster that can pause.',
);

export const maxAge = duration.optional().describe('The overdue alarm goes off when the password is older.');

export const trust = z.strictObject({
  ca: z.string().min(1).optional().describe('A PEM file. Default: the RDS CAs and the public roots.'),
  serverName: field.host.optional().describe('The name in the certificate. Default: the host.'),
});

const mutualTrust = trust.extend({
  cert: z.string().min(1).optional().describe('With store: a PEM file with the client certificate, or its chain.'),
  key: z.string().min(1).optional().describe('With store: a PEM file with the private key of cert.'),
});

export const tls = z.union([field.word(['verify-full', 'disable']), mutualTrust], {
  error: 'must be verify-full, disable, or {ca: FILE, serverName: NAME, cert: FILE, key: FILE}',
});

export const password = z
  .strictObject({ length: field.passwordLength.optional(), ...passwordPolicyShape })
  .superRefine(checkPasswordPolicy)
  .optional();

export const consumers = z.strictObject({ host: field.host, port: field.port.optional() });
