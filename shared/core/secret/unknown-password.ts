/**
 * A secret has no login under its keys, and its user may have a working password all the same, which applications use.
 * This looks for that password elsewhere in the secret, and decides whether it may be replaced.
 */
import type { Definition } from '../../schema/definition.js';
import { KeyturnError } from '../../schema/errors.js';
import type { Login } from '../../schema/login.js';
import { conceal, quote } from '../../schema/outside-text.js';
import { loginsOf, possibleLogins, type SecretFields } from '../../secret-format/value.js';
import type { JobContext, ResolvedCredential } from '../context.js';
import { mayGuess } from '../state/queries.js';

/** Each try can be a refused login in the server's log. A secret with more candidates is not understood well enough to overwrite. */
const MOST_TRIED = 8;

const KEEP_IT =
  'To keep it, run "keyturn import" (with a local store), or store it in a secret and name that in "secret".';

/** Whether the first password would create the user or replace one that it has. Throws if it must do neither. */
export async function firstPasswordReason(ctx: JobContext, credential: ResolvedCredential, fields: SecretFields) {
  if ((await credential.target.explainRefusal({ mustLook: true })) === 'user-missing') return 'created';
  await refuseIfMisread(ctx, credential, fields);
  if (credential.definition.onUnknownPassword !== 'fail') return 'replaced';
  throw new KeyturnError(
    'password-unknown',
    `The user "${credential.definition.username}" exists, and Keyturn has no password stored for it, so nothing was ` +
      `changed. ${KEEP_IT} If a key was renamed or a store is missing, put that back. To replace the password, ` +
      'set onUnknownPassword: replace.',
  );
}

/** The warning that a password is being replaced. There is none if the definition says that this is meant. */
export function replacementWarning({ username, onUnknownPassword, master }: Definition): string | undefined {
  if (onUnknownPassword !== undefined || master) return undefined;
  return (
    `The user "${username}" exists and had no stored credential, so its password is replaced, and whatever uses ` +
    'the old one is locked out. Set onUnknownPassword: fail to be stopped first, or replace if this is meant.'
  );
}

/** A login that the secret keeps only in a connection string, or under the plain keys, if it works. */
export async function loginElsewhereIn(
  ctx: JobContext,
  credential: ResolvedCredential,
  fields: SecretFields,
): Promise<Login | undefined> {
  const found = candidatesIn(credential, fields).filter(({ kind }) => kind === 'login');
  return firstThatWorks(ctx, credential, found);
}

/** Throws if a value under a key that Keyturn does not read logs in as the user. */
export async function refuseIfWorksElsewhere(
  ctx: JobContext,
  credential: ResolvedCredential,
  fields: SecretFields,
): Promise<void> {
  const working = await firstThatWorks(ctx, credential, candidatesIn(credential, fields));
  if (working) throw misread(credential, `has it under ${quote(working.key)}`);
}

/** For a secret with no password. Also throws if another key merely seems to hold one. */
export async function refuseIfMisread(
  ctx: JobContext,
  credential: ResolvedCredential,
  fields: SecretFields,
): Promise<void> {
  await refuseIfWorksElsewhere(ctx, credential, fields);
  const candidates = candidatesIn(credential, fields);
  const suspects = candidates.filter(({ kind }) => kind !== 'other' || candidates.length > MOST_TRIED);
  if (suspects.length === 0 || credential.definition.onUnknownPassword === 'replace') return;
  const keys = quote(suspects.map(({ key }) => key).join(', '));
  throw misread(credential, `may have it under ${keys}`, ' If it has none, set onUnknownPassword: replace.');
}

function misread({ secret }: ResolvedCredential, where: string, orElse = ''): KeyturnError {
  return new KeyturnError(
    'secret-invalid',
    `Secret ${secret} does not have the user's password where Keyturn looks for it, and ${where}. Nothing was ` +
      'changed. Name the top-level keys that hold the login in secretKeys, as in secretKeys: {username: DB_USERNAME, ' +
      `password: DB_PASSWORD}.${orElse}`,
  );
}

/** What in the secret could be the user's password, the likeliest first. Another user's connection string is left out. */
function candidatesIn({ definition, target }: ResolvedCredential, fields: SecretFields) {
  const names = loginsOf(target);
  return possibleLogins(fields, definition.secretKeys, definition.database.engine)
    .map(({ username = target.username, ...rest }) => ({ ...rest, username }))
    .filter(({ username, kind }) => kind !== 'login' || names.includes(username))
    .map((each) => (names.includes(each.username) ? each : { ...each, username: target.username }))
    .sort((a, b) => Number(a.kind === 'other') - Number(b.kind === 'other'));
}

async function firstThatWorks<Found extends Login & { kind: string }>(
  ctx: JobContext,
  { target }: ResolvedCredential,
  found: Found[],
) {
  for (const candidate of found.slice(0, MOST_TRIED)) {
    if (candidate.kind !== 'other') conceal(candidate.password);
    if ((await target.login(candidate, { wasRefused: !mayGuess(ctx.state) })) === 'accepted') return candidate;
  }
  return undefined;
}
