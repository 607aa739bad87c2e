/** The ledger's record of a change that has begun. */
import { digest } from './digest.js';
import type { Run, Site } from './run.js';
import { allotVersion } from './stage.js';
import { remember, type Flight } from './state.js';

/** Writes the intent to the ledger, before the store or the database hears anything. */
export async function beginFlight(
  run: Run,
  site: Site,
  plan: Omit<Flight, 'versionId' | 'requests' | 'purpose' | 'secret' | 'definition'> & { versionId?: string },
): Promise<{ flight: Flight; isSpare: boolean }> {
  const { state } = run;
  const { secret, definition } = site;
  const { reason, base, username } = plan;
  // A spare serves the same definition and base only, and never a reset that came after it: it may have leaked too.
  const resets = state.requests.filter((request) => request.reason === 'reset').map((request) => request.key);
  const purpose = digest([definition, secret, base, resets, username]);
  const spare = state.spare?.purpose === purpose ? state.spare.versionId : undefined;
  const versionId = plan.versionId ?? spare ?? allotVersion(run, site, reason);
  const requests = plan.isCopy ? [] : state.requests.map((request) => request.key);
  const flight: Flight = { ...plan, versionId, requests, purpose, secret, definition };
  state.flight = flight;
  await run.save();
  return { flight, isSpare: spare !== undefined };
}

/** Ends a flight whose password the database is known not to have. Its requests go on waiting. */
export function ground({ state }: Run, { versionId, purpose, way }: Flight): void {
  delete state.flight;
  state.spare = { versionId, purpose, way };
}

/** Gives up on a flight whose outcome cannot be learnt. Its password stays in its secret, under the recorded id. */
export function abandon({ state, now }: Run, { versionId }: Flight): void {
  delete state.flight;
  remember(state, { at: now, what: 'abandoned', versionId });
}
