/** The ledger's record of a change that has begun. */
import type { Reason } from '../schema/events.js';
import { digest } from './digest.js';
import type { Run, Site } from './run.js';
import { allotVersion } from './stage.js';
import type { Flight } from './state.js';

/** Writes the intent to the ledger, before the store or the database hears anything. */
export async function beginFlight(
  run: Run,
  site: Site,
  { reason, base, way }: { reason: Reason; base: string | undefined; way?: string | undefined },
): Promise<{ flight: Flight; isSpare: boolean }> {
  const { state } = run;
  const { secret, definition } = site;
  // A spare serves the same definition and base only, and never a reset that came after it: it may have leaked too.
  const resets = state.requests.filter((request) => request.reason === 'reset').map((request) => request.key);
  const purpose = digest([definition, secret, base, resets]);
  const spare = state.spare?.purpose === purpose ? state.spare.versionId : undefined;
  const versionId = spare ?? allotVersion(run, site, reason);
  const requests = reason === 'created' ? [] : state.requests.map((request) => request.key);
  const flight: Flight = { versionId, base, way, reason, requests, purpose, secret, definition };
  state.flight = flight;
  await run.save();
  return { flight, isSpare: spare !== undefined };
}

/** Ends a flight whose password the database is known not to have. Its requests go on waiting. */
export function ground({ state }: Run, { versionId, purpose, way }: Flight): void {
  delete state.flight;
  state.spare = { versionId, purpose, way };
}
