/**
 * Schemas for the values that appear both in the config file and in a definition. They accept numbers and booleans as
 * text too, because CloudFormation sends them as text, and the config reader leaves every scalar as it was typed.
 */
import { isIP } from 'node:net';
import * as z from 'zod';
import { MINUTE, parseDuration } from './duration.js';
import { CREDENTIAL_ID_PATTERN, ENDPOINT_NAMES, SECRET_ARN } from './names.js';
import { quote } from './outside-text.js';
import { LONGEST_REASON } from './requester.js';

export type Field<Value> = z.ZodType<Value>;

export const PASSWORD_LENGTH = { min: 12, default: 32, max: 128 } as const;
export const MAX_CA_BYTES = 16_384;
export const TOO_MANY_CERTIFICATES = `is over ${MAX_CA_BYTES} bytes; give only the CA that signed the server (the RDS CAs are built in)`;
export const NO_KEY_IN_STACK =
  'a deployed stack cannot present a client certificate, since its private key would land in the template';
const MAX_ISSUES = 10;

export function wholeNumber(min: number, max: number) {
  const error = `must be a whole number from ${min} to ${max}`;
  return z
    .preprocess(
      (value) => (typeof value === 'string' && /^\d+$/.test(value) ? Number(value) : value),
      z.int({ error }).min(min, { error }).max(max, { error }),
    )
    .meta({ type: ['integer', 'string'] });
}

/** Accepts one of the given words, in any letter case. */
export function word<const Words extends readonly [string, ...string[]]>(words: Words) {
  // The first use of `Intl` loads its data, which would add a tenth to the start of every process.
  const error = () => `must be ${new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(words)}`;
  return z.preprocess(
    (value) => (typeof value === 'string' ? value.trim().toLowerCase() : value),
    z.enum(words, { error }),
  );
}

export const flag = z.preprocess(
  (value) => (typeof value === 'string' && /^(true|false)$/i.test(value) ? value.toLowerCase() === 'true' : value),
  z.boolean({ error: 'must be true or false' }),
);

export const port = wholeNumber(1, 65_535);
export const passwordLength = wholeNumber(PASSWORD_LENGTH.min, PASSWORD_LENGTH.max);

export const host = z.string().refine((text) => isIP(text) !== 0 || /^\w[\w.-]{0,252}$/.test(text), {
  error: 'must be a host name or an IP address, with no scheme, port or brackets',
});

/**
 * The name of a user, role or database. PostgreSQL would silently cut a longer name short, and the shorter name could
 * be that of another role or database.
 */
export const sqlName = z
  .string()
  .refine((text) => text !== '' && !text.includes('\0') && Buffer.byteLength(text) <= 63, {
    error: 'must be 1 to 63 bytes long, with no NUL character',
  });

export const secretId = z.string().refine((text) => /^[\w/+=.@!-]{1,512}$/.test(text) || SECRET_ARN.test(text), {
  error: 'must be the name or the ARN of a Secrets Manager secret',
});

export const secretName = z
  .string()
  .regex(/^[\w/+=.@-]{1,256}$/, { error: 'must be 1 to 256 letters, digits or characters of /_+=.@-' });

export const region = z.string().regex(/^[a-z]{2,4}(-[a-z]+)+-\d+$/, { error: 'must be a Region, such as us-west-2' });

export const createEndpoints = z.union([flag, z.array(word(ENDPOINT_NAMES))], {
  error: `must be true, false, or a list out of ${ENDPOINT_NAMES.join(', ')}`,
});

export const certificates = z
  .string()
  .refine((text) => !text.includes('PRIVATE KEY'), { error: 'holds a private key; give the CA certificate alone' })
  .refine((text) => text.includes('-----BEGIN CERTIFICATE-----'), { error: 'must hold a certificate in PEM format' })
  .refine((text) => Buffer.byteLength(text) <= MAX_CA_BYTES, { error: TOO_MANY_CERTIFICATES });

export const onDrift = word(['repair', 'report']);
export const onUnknownPassword = word(['fail', 'replace']);

const secretKey = z
  .string({ error: "must be the name of a key in the secret's JSON" })
  .regex(/^[^\p{C}]{1,128}$/u, { error: 'must be 1 to 128 characters, with no control character' })
  .refine((key) => !/^(engine|host|port|dbname|uri|__proto__)$/i.test(key), {
    error: 'must not be engine, host, port, dbname or uri, which Keyturn writes itself',
  });

export const secretKeys = z
  .strictObject({ username: secretKey.optional(), password: secretKey.optional() })
  .refine(({ username = 'username', password = 'password' }) => username.toLowerCase() !== password.toLowerCase(), {
    error: 'must name different keys for the user name and the password',
  });

/** Says what is wrong with a value, as in "must be true or false; got 3". Undefined if it is valid or absent. */
export function valueProblem(value: unknown, schema: z.ZodType): string | undefined {
  const issue = value === undefined ? undefined : schema.safeParse(value).error?.issues[0];
  if (!issue) return undefined;
  const shown = JSON.stringify(value);
  // Five dashes mark PEM text, which may be a private key.
  return shown.length <= 100 && !shown.includes('-----') ? `${issue.message}; got ${shown}` : issue.message;
}

/**
 * Describes a failed parse in one short line. It leaves out the values, which may be secret, and passes the keys
 * through `quote`, because they come from outside.
 */
export function describeIssues({ issues }: z.ZodError): string {
  const shown = issues
    .slice(0, MAX_ISSUES)
    .map(({ path, message }) => [quote(path.join('.'), 100), quote(message)].filter(Boolean).join(': '));
  const more = issues.length - shown.length;
  return quote([...shown, ...(more > 0 ? [`and ${more} more`] : [])].join('; '), 1000);
}

export const secretNamePrefix = z
  .string()
  .regex(/^[\w/+=.@!-]{1,512}$/, { error: 'must be the start of a secret name, such as "prod/db/", with no wildcard' });

export const checkEverySeconds = wholeNumber(60, 10 ** 12);

export const rdsId = z
  .string()
  .regex(/^[A-Za-z][A-Za-z0-9-]{0,62}$/, { error: 'must be an RDS identifier, not an ARN or a host' });

export const strategy = word(['in-place', 'overlap']);
export const maxAgeSeconds = wholeNumber(1, 10 ** 12);
export const retireAfterSeconds = wholeNumber(1, 10 ** 12);

export const checkEvery = z
  .string()
  .overwrite((text) => text.replace(/^never$/i, 'never'))
  .refine((text) => text === 'never' || parseDuration(text) >= MINUTE, {
    error: 'must be never, or a duration of 1m or more',
  })
  .optional();

function url(isAllowed: (url: URL) => boolean, error: string) {
  const isPlain = ({ username, password, search, hash }: URL) => username + password + search + hash === '';
  return z
    .string()
    .refine((text) => URL.canParse(text) && isPlain(new URL(text)) && isAllowed(new URL(text)), { error });
}

export const httpsUrl = url(({ protocol }) => protocol === 'https:', 'must be an https URL, with no login or query');
export const apiUrl = url(
  ({ protocol, hostname }) =>
    protocol === 'https:' || (protocol === 'http:' && ['127.0.0.1', '[::1]'].includes(hostname)),
  'must be an https URL, with no login or query; http is for 127.0.0.1 only',
);

export const proxmoxUser = z
  .string()
  .regex(/^[^\s:/]{1,64}@[A-Za-z][\w.-]*$/, { error: 'must be NAME@REALM, as in alice@pve' });
export const proxmoxGroup = z
  .string()
  .regex(/^(?!\.+$)[\w.-]+$/, { error: 'must be letters, digits, "_", "." or "-"' });

/** Only these characters are allowed, because the id becomes part of a URL's path. */
export const stackitId = z.string().regex(/^[A-Za-z0-9][\w-]{0,63}$/, { error: 'must be an id as STACKIT shows it' });
/** Kept as text, because it may have more digits than a JavaScript number can hold. */
export const stackitUserId = z.string().regex(/^\d{1,19}$/, { error: "must be the user's number at STACKIT" });

export const credentialId = z
  .string({ error: 'is required, as in "orders/app"' })
  .regex(CREDENTIAL_ID_PATTERN, { error: 'must be <database key>/<user key>, as in "orders/app"' });
export const reason = z
  .string({ error: 'must be text' })
  .max(LONGEST_REASON, { error: `must have at most ${LONGEST_REASON} characters` });
export const requestId = z.string({ error: 'must be text' }).min(1).max(256);

const MOST_REPLICAS = 15;

export const replicas = z
  .array(z.strictObject({ host, port: port.optional() }))
  .max(MOST_REPLICAS, { error: `may list at most ${MOST_REPLICAS}` });
