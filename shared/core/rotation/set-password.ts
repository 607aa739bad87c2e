/** The usual rotation, in which Keyturn makes the password: record the intent, stage, apply, verify, promote. */
import { TIME_TO_APPLY } from '../../job/lease.js';
import type { Waiting } from '../../job/result.js';
import { hasCode } from '../../schema/errors.js';
import type { Reason } from '../../schema/events.js';
import type { JobContext, ResolvedCredential } from '../context.js';
import { waitingFor } from '../errors.js';
import type { ChangeOptions, Kept, KeptUnknown, Session, Target } from '../ports/target.js';
import { readVersion, type Stored } from '../secret/read.js';
import { newPassword, relocated, stage, type Staged } from '../secret/stage.js';
import * as change from '../state/change.js';
import * as cleanup from '../state/cleanup.js';
import { distrustsOldPassword } from '../state/queries.js';
import type { OpenChange } from '../state/state.js';
import { recordIntent } from './intent.js';
import { verify } from './logins.js';
import { openSession } from './open-session.js';
import { keepOf, type LoginPlan } from './plan-logins.js';
import { promote } from './promote.js';
import { awaitReplicas } from './replicas.js';
import { rollBack } from './roll-back.js';

/** How often a reset sets its password again, when a session of the user changes it before that session is ended. */
const MOST_REPEATS = 2;

/** The order of these steps is what keeps a password from being lost. `tasks/recover.ts` resumes after any of them. */
export async function setPassword(
  ctx: JobContext,
  credential: ResolvedCredential,
  current: Stored,
  logins: LoginPlan,
  reason: Reason,
): Promise<'done' | Waiting> {
  const { session, authVersion } = await openSession(ctx, credential, current, reason);
  try {
    // A reset does not usually wait for an open change. Here it must, until that change's deadline: if the earlier
    // request took effect after the reset, it would bring an old password back.
    if (session.longestChange && ctx.now < (ctx.state.change.open?.effectiveBy ?? 0))
      return waitingFor('the deadline of an earlier request', credential.target.provider);
    const username = await prepareLogin(session, current, logins, reason);
    const fields = relocated(ctx, credential, current.value.fields);
    const effectiveBy = effectiveByOf(session, ctx.now);
    const plan = { reason, username, base: current.id, authVersion, keep: keepOf(logins), effectiveBy };

    // 1. The ledger names the version.
    const { open, isReused } = await recordIntent(ctx, credential, { kind: 'set', ...plan });
    // 2. The store holds its password.
    const ready = await stageAndPreconnect(ctx, credential, { open, session }, { fields, username }, isReused);
    // 3. The database hears it.
    await apply(ctx, { open, session }, ready.staged, logins.kept);
    if (session.lag > 0) {
      change.amend(ctx.state, { ...open, isAccepted: true });
      return waitingFor('the new password to take effect', credential.target.provider);
    }
    try {
      // 4. It logs in, on the writer and on the declared replicas.
      if (endsSessions(ctx, open)) await outlastSessions(ctx, credential, { open, session }, ready);
      else await verify(credential, ready.staged, ready.logIn);
      const lagging = await awaitReplicas(ctx, credential, ready.staged, reason);
      if (lagging) return lagging;
      // 5. It becomes current.
      await promote(ctx, credential, open, ready.staged);
      await countAtChange(ctx, session);
      return 'done';
    } catch (error) {
      throw await rollBack(ctx, credential, error, () => Promise.resolve(session));
    }
  } finally {
    await session.close();
  }
}

/** The time after which a password that is sent now can no longer take effect, if the session knows one. */
function effectiveByOf({ lag, longestChange = 0 }: Session, now: number): number | undefined {
  return lag + longestChange > 0 ? now + lag + longestChange : undefined;
}

/** An open change, and the session through which it is made. */
interface Underway {
  readonly open: OpenChange;
  readonly session: Session;
}

/** A staged version, and the connection that has been made ahead to verify it. */
interface Ready {
  readonly staged: Staged;
  readonly logIn: Target['login'] | undefined;
}

/** Returns the login that gets the password, once it is fit to take over from the one in use. */
async function prepareLogin({ overlap }: Session, { value }: Stored, { username, kept }: LoginPlan, reason: Reason) {
  // Such a target has one login, so there is nothing to choose or hand over.
  if (overlap === 'unsupported') return username;
  const to = reason === 'replaced' && kept ? await overlap.idleLogin() : username;
  overlap.checkLogin(to);
  const from = kept?.username ?? (value.kind === 'credential' ? value.username : to);
  // A reset goes on without the hand-over. Whoever has the leaked password could otherwise hold it up with a lock.
  await overlap
    .handOver(to, from)
    .catch((error: Error) => (distrustsOldPassword(reason) ? undefined : Promise.reject(error)));
  return to;
}

async function stageAndPreconnect(
  ctx: JobContext,
  credential: ResolvedCredential,
  { open, session }: Underway,
  draft: Omit<Staged, 'password'>,
  isReused: boolean,
): Promise<Ready> {
  try {
    const earlier = isReused ? (await readVersion(ctx, credential, { id: open.versionId })).value : undefined;
    const staged = {
      ...draft,
      password: earlier?.kind === 'credential' ? earlier.password : newPassword(ctx, credential),
    };
    // The connection sends no password yet, so it can be made while the store is written.
    const connecting = session.preconnect?.(staged);
    const staging = earlier?.kind === 'credential' ? undefined : stage(ctx, credential, open.versionId, staged);
    await Promise.allSettled([staging, connecting]);
    const [, logIn] = await Promise.all([staging, connecting]);
    ctx.lease.needTime(TIME_TO_APPLY);
    return { staged, logIn };
  } catch (error) {
    // The database has heard nothing yet.
    change.closeUnapplied(ctx.state, open);
    throw error;
  }
}

/** Sends the password. If the session itself throws, nobody knows the outcome, and the change stays open. */
export async function apply(
  ctx: JobContext,
  { open, session }: Underway,
  staged: Staged,
  kept: Kept | KeptUnknown | undefined,
): Promise<void> {
  const outcome = await session.setPassword(staged, kept, optionsFor(ctx, open));
  if (outcome === 'partly') cleanup.doubtNodes(ctx.state);
  if (typeof outcome === 'string') return;
  change.closeUnapplied(ctx.state, open);
  // The server's password policy would only reject the same password again.
  if (hasCode(outcome.unapplied, 'password-rejected')) change.discardUnused(ctx.state);
  throw outcome.unapplied;
}

function optionsFor(ctx: JobContext, open: OpenChange): ChangeOptions {
  return {
    confirmLease: ctx.lease.confirm,
    isReset: open.reason === 'reset',
    isUrgent: distrustsOldPassword(open.reason),
    deadline: open.effectiveBy,
    endsSessions: endsSessions(ctx, open),
  };
}

function endsSessions({ state }: JobContext, open: OpenChange): boolean {
  return state.requests.waiting.some(({ key, terminateSessions }) => terminateSessions && open.requests.includes(key));
}

/** Verifies a reset against sessions of the user, which can change the password back for as long as they live. */
async function outlastSessions(
  ctx: JobContext,
  credential: ResolvedCredential,
  { open, session }: Underway,
  ready: Ready,
) {
  const { staged } = ready;
  let { logIn } = ready;
  for (let repeat = 0; repeat < MOST_REPEATS; repeat++) {
    // If they cannot be ended, the task `end-sessions` reports that. It must not hold up the promotion.
    if (session.connections !== 'unsupported') await session.connections.end().catch(() => undefined);
    if ((await (logIn?.(staged) ?? credential.target.login(staged))) === 'accepted') return;
    logIn = await session.preconnect?.(staged);
    ctx.lease.needTime(TIME_TO_APPLY);
    await session.setPassword(staged, undefined, optionsFor(ctx, open));
  }
  await verify(credential, staged, logIn);
}

/**
 * Right after a change that began a grace period, every open session has an old password. This counts them on the
 * change's own connection. The count is only for people, so a failure is ignored.
 */
async function countAtChange({ state, now }: JobContext, { connections }: Session): Promise<void> {
  if (!state.cleanup.grace || connections === 'unsupported') return;
  const mark = await connections.mark?.().catch(() => undefined);
  const count = await connections.count().catch(() => undefined);
  cleanup.noteOldSessions(state, { count, at: now, mark });
}
