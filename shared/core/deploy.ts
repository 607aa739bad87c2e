import { MINUTE } from '../schema/duration.js';
import { triggerOf } from './digest.js';
import type { Run } from './run.js';
import { holdOf } from './timetable.js';

const WAIT_FOR_HOLD = 10 * MINUTE;

/** Whether a deploy has what it waits for. A rotation that merely happens to be due never holds one up. */
export function isDeployed({ state, definition, isAdopted, now }: Run): boolean {
  if (!definition) return true;
  if (definition.master && (state.settling ?? state.delegated)) return false;
  const trigger = triggerOf(definition);
  const triggering = state.requests.some((request) => request.reason === 'trigger' && state.flight !== undefined);
  // A grace period or a pause can outlast any deploy. The rotation then stays due, and follows it.
  const hold = holdOf(state, now);
  const isPutOff = hold !== undefined && Math.max(hold.until, now) > (state.deploy?.since ?? 0) + WAIT_FOR_HOLD;
  return isAdopted && !triggering && (trigger === undefined || trigger === state.trigger || isPutOff);
}

/** Answers a waiting deploy, and lets go of the claims that a failed or removed definition took. */
export function closeDeploy(run: Run): void {
  const { state } = run;
  if (state.deploy?.status === 'pending' && isDeployed(run)) state.deploy.status = 'done';
  if (state.deploy?.status !== 'pending' && !state.flight) state.claims = state.adopted?.claims ?? [];
}
