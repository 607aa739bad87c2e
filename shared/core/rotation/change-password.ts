import type { Waiting } from '../../job/result.js';
import type { Reason } from '../../schema/events.js';
import type { JobContext, ResolvedCredential } from '../context.js';
import { invalidSecret, onlyFollowed } from '../errors.js';
import { readCurrent } from '../secret/read.js';
import { refuseIfMisread } from '../secret/unknown-password.js';
import * as change from '../state/change.js';
import { delegate } from './delegated.js';
import { generatePassword } from './generated-password.js';
import { whileAdminConnects } from './open-session.js';
import { logsInToPlan, planLogins } from './plan-logins.js';
import { requireReplicas } from './replicas.js';
import { setPassword } from './set-password.js';

/** Changes the password in whichever of the three ways the target has. */
export async function changePassword(
  ctx: JobContext,
  credential: ResolvedCredential,
  reason: Reason,
): Promise<'done' | Waiting> {
  const { changer } = credential.target;
  if (changer.by === 'nobody') throw onlyFollowed(credential.definition);
  if (changer.by === 'owner') return delegate(ctx, credential, changer, reason);
  // If an owner was asked earlier, it is gone now, and this rotation answers in its place.
  change.endDelegation(ctx.state);
  // An admin that held a connection while the user logs in could leave the server no room for that login.
  if (logsInToPlan(ctx.state, credential)) return changeOurselves(ctx, credential, reason);
  return whileAdminConnects(credential, (connecting) => changeOurselves(ctx, connecting, reason));
}

async function changeOurselves(ctx: JobContext, credential: ResolvedCredential, reason: Reason) {
  const { changer } = credential.target;
  const current = await readCurrent(ctx, credential);
  const { value } = current;
  if (value.kind === 'invalid' && reason !== 'reset') throw invalidSecret(credential, value);
  if (value.kind === 'blank' && !['reset', 'created', 'replaced'].includes(reason))
    await refuseIfMisread(ctx, credential, value.fields);
  if (value.kind === 'credential') await requireReplicas(credential, value, reason);
  const logins = await planLogins(ctx, credential, current, reason);
  return changer.by === 'generator'
    ? generatePassword(ctx, credential, await changer.open(), current, { reason, username: logins.username })
    : setPassword(ctx, credential, current, logins, reason);
}
