/** Gets the right to change the password: as the admin, or else by logging in as the user with a stored password. */
import { KeyturnError } from '../../schema/errors.js';
import type { Reason } from '../../schema/events.js';
import type { JobContext, ResolvedCredential } from '../context.js';
import { adminRequired, onlyFollowed } from '../errors.js';
import type { VersionName } from '../ports/store.js';
import type { Session, Target } from '../ports/target.js';
import { readVersion, type Stored } from '../secret/read.js';
import { mayGuess } from '../state/queries.js';

export interface Opened {
  readonly session: Session;
  /** The version whose password opened the session, if the user itself did. */
  readonly authVersion?: string | undefined;
}

export async function openSession(
  ctx: JobContext,
  credential: ResolvedCredential,
  current: Stored,
  reason: Reason,
): Promise<Opened> {
  const { definition, secret } = credential;
  const { changer } = credential.target;
  if (changer.by === 'admin') return { session: await changer.open() };
  if (changer.by === 'nobody') throw onlyFollowed(definition);

  const fallback = changer.by === 'self' ? changer.fallback : 'unsupported';
  if (fallback !== 'unsupported') return (await openAsUser(ctx, credential, current)) ?? { session: fallback };
  if (reason === 'reset') throw adminRequired('A reset', definition);
  if (reason === 'created' || reason === 'replaced')
    throw adminRequired(`Secret ${secret} holds no password, and setting the first one`, definition);
  const opened = await openAsUser(ctx, credential, current);
  if (opened) return opened;
  throw new KeyturnError(
    'password-refused',
    `The database refuses every password in secret ${secret} for "${definition.username}", and there is no admin to ` +
      'set a new one. Store the working password in the secret, or declare an admin on the database.' +
      (ctx.state.lockout
        ? ' Refused logins lock this account, so a version that was refused once is not tried again.'
        : ''),
  );
}

/**
 * Runs `work` while the admin logs in, so that the wait for the database overlaps with the reading of the store. The first
 * `open` on the credential that `work` is given gets that session, or its error. If there is none, the session is closed.
 */
export async function whileAdminConnects<Result>(
  credential: ResolvedCredential,
  work: (credential: ResolvedCredential) => Promise<Result>,
): Promise<Result> {
  const { target } = credential;
  const { changer } = target;
  if (changer.by !== 'admin') return work(credential);
  const opening = changer.open();
  const opened = opening.catch(() => undefined);
  const unclaimed = [opening];
  const open = () => unclaimed.pop() ?? changer.open();
  try {
    return await work({ ...credential, target: { ...target, changer: { ...changer, open } } });
  } finally {
    if (unclaimed.length > 0) await (await opened)?.close();
  }
}

/** For a caller that knows the user's password. An admin, if there is one, does not need it. */
export function openWith({ changer }: Target, password: string): Promise<Session | 'refused'> {
  if (changer.by === 'nobody') return Promise.resolve('refused');
  if (changer.by === 'admin') return changer.open();
  return changer.by === 'self' ? changer.open(password) : changer.asUser(password);
}

async function openAsUser(
  ctx: JobContext,
  credential: ResolvedCredential,
  current: Stored,
): Promise<Opened | undefined> {
  const tried = new Set<string>();
  for await (const { id, value } of candidates(ctx, credential, current)) {
    if (value.kind !== 'credential' || value.username !== credential.definition.username || tried.has(value.password))
      continue;
    if (id !== current.id && !mayGuess(ctx.state)) break;
    tried.add(value.password);
    const session = await openWith(credential.target, value.password);
    if (session !== 'refused') return { session, authVersion: id };
  }
  return undefined;
}

/** Every version whose password the database may have, the likeliest first. Each is read only if it is needed. */
async function* candidates(ctx: JobContext, credential: ResolvedCredential, current: Stored): AsyncGenerator<Stored> {
  yield current;
  const { unused, unconfirmed } = ctx.state.change;
  const { verified } = ctx.state.current;
  const ids = [
    unused?.authVersion,
    unused?.versionId,
    verified?.secret === credential.secret ? verified.versionId : undefined,
    ctx.state.storeRotation.inheritedVersion,
    ...unconfirmed.flatMap(({ secret, versionId }) => (secret === credential.secret ? versionId : [])),
  ];
  const names: VersionName[] = [...ids.flatMap((id) => (id === undefined ? [] : { id })), 'pending', 'previous'];
  for (const name of names) yield await readVersion(ctx, credential, name);
}
