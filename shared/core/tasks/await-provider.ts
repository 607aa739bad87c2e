/** Waits until the provider has finished creating, restoring or modifying the database. Each job takes one look. */
import { digest } from '../../job/digest.js';
import type { Waiting } from '../../job/result.js';
import { providerKeyOf } from '../../schema/definition-facts.js';
import type { Definition } from '../../schema/definition.js';
import { HOUR, MINUTE, SECOND } from '../../schema/duration.js';
import { MASTER_KEY } from '../../schema/names.js';
import type { JobContext } from '../context.js';
import { waitingFor } from '../errors.js';
import type { Target } from '../ports/target.js';
import { withSecret } from '../secret/address.js';
import { readCurrent } from '../secret/read.js';
import * as adoption from '../state/adoption.js';
import * as checks from '../state/checks.js';
import { serverIdOf } from '../state/digests.js';
import * as failures from '../state/failures.js';
import { decodeState } from '../state/format-1.js';
import type { Adoption } from '../state/state.js';

/** A provider may start to rotate the master only some time after it has called the database available. */
export const QUIET_PERIOD = 90 * SECOND;
/** It can also say so before a password has taken effect, so a refusal that we could not cure gets longer. */
const REFUSED_PERIOD = 5 * MINUTE;

/** Once the provider has finished, a check is due. */
export async function awaitProvider(ctx: JobContext): Promise<'done' | Waiting> {
  const { definition, state } = ctx;
  if (!definition || providerKeyOf(definition) === undefined) {
    adoption.endProviderWait(state);
    return 'done';
  }
  const lastLook = state.adoption.providerWait ?? {};
  // Unless this look succeeds, the next one has nothing to compare with.
  adoption.forgetProviderLook(state);
  const target = await ctx.openTarget(definition);
  const result = await (definition.master ? awaitQuiet(ctx, definition, target, lastLook) : awaitMaster(ctx, target));
  if (result !== 'done') return result;

  checks.logInAt(state, ctx.now);
  failures.clear(state, 'check');
  // An adoption ends the wait itself. So if it fails, it is retried without waiting all over again.
  if (ctx.isAdopted) adoption.endProviderWait(state);
  return 'done';
}

/** A master has settled when its database, its current version and the result of a login have stayed the same for a while. */
async function awaitQuiet(
  ctx: JobContext,
  definition: Definition,
  target: Target,
  lastLook: NonNullable<Adoption['providerWait']>,
): Promise<'done' | Waiting> {
  const { provider, changer } = target;
  if (provider?.busyWith) return waitingFor(provider.busyWith, provider);
  if (provider?.fault) throw provider.fault;

  const { id, value } = await readCurrent(ctx, await withSecret(ctx, definition, target));
  const works = value.kind === 'credential' && (await target.login(value)) === 'accepted';
  const seen = digest([serverIdOf(target), id, works]);
  const seenAt = (seen === lastLook.seen ? lastLook.seenAt : undefined) ?? ctx.now;
  adoption.noteProviderLook(ctx.state, seen, seenAt);
  const canCure = changer.by === 'self' && changer.fallback !== 'unsupported';
  if (works && isStandIn(ctx, provider)) return 'done';
  if (ctx.now - seenAt >= (works || canCure ? QUIET_PERIOD : REFUSED_PERIOD)) return 'done';
  return waitingFor(works ? "the master's secret to stay on one version" : 'the master password to log in', provider);
}

/**
 * Whether a database that has long been running has taken the known one's place, as in a switchover. Applications use
 * it already, and nobody is about to change its master's password, so its users' repairs need not wait.
 */
function isStandIn({ state: { adoption }, now }: JobContext, provider: Target['provider']): boolean {
  if (!provider || !adoption.server || provider.ownsSecret) return false;
  return provider.incarnation !== adoption.server.incarnation && now - provider.createdAt > HOUR;
}

/** A user is put right through the master, so the master goes first. One that has been reported stuck holds up nobody. */
async function awaitMaster({ ports, id, state }: JobContext, { provider }: Target): Promise<'done' | Waiting> {
  const entry = await ports.ledger.read(id.replace(/\/.*/, `/${MASTER_KEY}`));
  const master = decodeState(entry?.state ?? {});
  const known = state.adoption.server?.incarnation;
  const proved = master.adoption.server?.incarnation;
  // A switchover sends several events, and each makes the master wait again. One proof on the new database is enough.
  const isAhead = known !== undefined && known !== proved && proved === provider?.incarnation;
  const isBusy = master.change.open !== undefined || (master.adoption.providerWait !== undefined && !isAhead);
  return isBusy && !master.failures.change?.reported ? waitingFor('its master', provider) : 'done';
}
