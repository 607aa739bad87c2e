/** Decides which of the user's logins gets the new password, and which password goes on working beside it. */
import { overlapObstacle } from '../../schema/definition-facts.js';
import { KeyturnError } from '../../schema/errors.js';
import type { Reason } from '../../schema/events.js';
import { fieldOf, isSameLogin, textOf, type SecretValue } from '../../secret-format/value.js';
import type { JobContext, ResolvedCredential } from '../context.js';
import type { Kept, KeptUnknown } from '../ports/target.js';
import { readVersion, type Stored } from '../secret/read.js';
import { UNKNOWN_VERSION, type ChangePlan, type State } from '../state/state.js';
import { works } from './logins.js';

export interface LoginPlan {
  /** The login that gets the new password. */
  readonly username: string;
  /** The one that goes on working beside it. */
  readonly kept?: ((Kept | KeptUnknown) & { readonly versionId: string }) | undefined;
  /** Set if that one works until the next rotation, with no grace period. */
  readonly alternates?: boolean;
}

export async function planLogins(
  ctx: JobContext,
  credential: ResolvedCredential,
  current: Stored,
  reason: Reason,
): Promise<LoginPlan> {
  const { definition, target } = credential;
  // A reset uses the user's own login, so that nothing about an alias can stand in its way.
  if (reason === 'reset') return { username: definition.username };
  const inUse = current.value.kind === 'credential' ? current.value.username : definition.username;
  if (definition.clone === 'alternate' && !target.aliases?.includes(inUse))
    return alternate(ctx, credential, current, inUse);
  refuseProxy(credential, current);
  return keepingUnknown(ctx.state, credential, inUse, reason) ?? keepingKnown(ctx, credential, current, inUse, reason);
}

/** Whether `planLogins` is likely to try a stored password, to find one that can be kept. */
export function logsInToPlan({ cleanup, current }: State, { definition }: ResolvedCredential): boolean {
  const isOnAlias = current.verified !== undefined && current.verified.username !== definition.username;
  return (
    definition.strategy === 'overlap' || definition.clone === 'alternate' || isOnAlias || cleanup.grace !== undefined
  );
}

/** The plan's part in the ledger's record of the change. */
export function keepOf({ kept, alternates }: LoginPlan): Extract<ChangePlan, { kind: 'set' }>['keep'] {
  return kept && { versionId: kept.versionId, until: alternates ? 'next-rotation' : 'grace-ends' };
}

export function refuseProxy({ definition, secret }: ResolvedCredential, { value }: Stored): void {
  const obstacle = definition.strategy === 'overlap' && overlapObstacle(textOf(fieldOf(value.fields, 'host')));
  if (obstacle)
    throw new KeyturnError('definition-invalid', `Secret ${secret} names ${obstacle}. Use the strategy in-place.`);
}

/** A stored login as the target is told to keep it. */
export async function keptOf(
  ctx: JobContext,
  credential: ResolvedCredential,
  id: string,
  value: Extract<SecretValue, { kind: 'credential' }>,
): Promise<Kept> {
  const { grace } = ctx.state.cleanup;
  const { username, password } = value;
  // After an attempt that did not take effect, nobody should rely on which password came last.
  if (!grace || ctx.state.change.unused || grace.secret !== credential.secret)
    return { username, password, isNewest: false };
  const isNewest =
    id === grace.newest || isSameLogin(value, (await readVersion(ctx, credential, { id: grace.newest })).value);
  return { username, password, isNewest };
}

/** For a user whose password Keyturn never had. A password need not be known to be left working. */
function keepingUnknown(
  { cleanup }: State,
  { definition, target }: ResolvedCredential,
  inUse: string,
  reason: Reason,
): LoginPlan | undefined {
  if (target.endsUnknownPasswords) return undefined;
  const kept = { username: definition.username, versionId: UNKNOWN_VERSION };
  if (definition.strategy === 'overlap' && reason === 'replaced')
    return { username: target.aliases?.[0] ?? inUse, kept };
  const isInItsGrace = cleanup.grace?.versionId === UNKNOWN_VERSION;
  return reason === 'drift' && isInItsGrace && target.aliases ? { username: inUse, kept } : undefined;
}

async function keepingKnown(
  ctx: JobContext,
  credential: ResolvedCredential,
  current: Stored,
  inUse: string,
  reason: Reason,
): Promise<LoginPlan> {
  const { definition, target } = credential;
  const isOverlap = definition.strategy === 'overlap';
  // A user that moves back from an alias to its own login gets a grace period too.
  const getsGrace = isOverlap || inUse !== definition.username;
  const kept = await findKeepable(ctx, credential, getsGrace ? current : undefined, reason);
  const busy = kept?.username ?? inUse;
  const username = (isOverlap ? target.aliases?.find((name) => name !== busy) : undefined) ?? definition.username;
  // Where there are aliases, a login has one password, so the login that gets the new one cannot keep the old.
  return { username, kept: target.aliases && kept?.username === username ? undefined : kept };
}

/** The current version if it works. If not, consumers may still be running on the one that is in its grace period. */
async function findKeepable(
  ctx: JobContext,
  credential: ResolvedCredential,
  current: Stored | undefined,
  reason: Reason,
): Promise<LoginPlan['kept']> {
  const { grace } = ctx.state.cleanup;
  const mayKeepGrace = grace?.secret === credential.secret && (current !== undefined || reason === 'drift');
  for (const read of [
    () => current,
    () => (mayKeepGrace ? readVersion(ctx, credential, { id: grace.versionId }) : undefined),
  ]) {
    const { id, value } = (await read()) ?? {};
    if (id === undefined || value?.kind !== 'credential') continue;
    if (await works(credential, value)) return { ...(await keptOf(ctx, credential, id, value)), versionId: id };
  }
  return undefined;
}

/** A user and its clone take turns. If neither the current nor the previous login works, the current one is replaced. */
async function alternate(
  ctx: JobContext,
  credential: ResolvedCredential,
  current: Stored,
  inUse: string,
): Promise<LoginPlan> {
  const own = credential.target.username;
  const clone = credential.target.clone?.name ?? own;
  const previous = mayKeepPrevious(ctx.state) ? [() => readVersion(ctx, credential, 'previous')] : [];
  for (const read of [() => current, ...previous]) {
    const { id, value } = await read();
    if (id === undefined || value.kind !== 'credential' || !(await works(credential, value))) continue;
    const kept = { username: value.username, password: value.password, isNewest: false, versionId: id };
    return { username: value.username === clone ? own : clone, kept, alternates: true };
  }
  return { username: inUse };
}

/** What came before a reset may have leaked. If it works, that is because a fail-over has brought it back. */
function mayKeepPrevious({ journal, checks }: State): boolean {
  const last = journal.history.findLast(
    (item) => item.what === 'changed' && !['external', 'copied'].includes(item.reason),
  );
  return checks.revived === undefined && !(last?.what === 'changed' && last.reason === 'reset');
}
