import { triggerOf } from './digest.js';
import type { Run } from './run.js';

/** Whether a deploy has what it waits for. A rotation that merely happens to be due never holds one up. */
export function isDeployed({ state, definition, isAdopted }: Run): boolean {
  if (!definition) return true;
  const trigger = triggerOf(definition);
  const triggering = state.requests.some((request) => request.reason === 'trigger' && state.flight !== undefined);
  return isAdopted && !triggering && (trigger === undefined || trigger === state.trigger);
}

/** Answers a waiting deploy, and lets go of the claims that a failed or removed definition took. */
export function closeDeploy(run: Run): void {
  const { state } = run;
  if (state.deploy?.status === 'pending' && isDeployed(run)) state.deploy.status = 'done';
  if (state.deploy?.status !== 'pending' && !state.flight) state.claims = state.adopted?.claims ?? [];
}
