import { readCurrent, readStored } from './current.js';
import { ground } from './flight.js';
import { promote } from './promote.js';
import { finishRequests, isReset } from './requests.js';
import type { Run, Site } from './run.js';
import { newPassword, stage } from './stage.js';
import type { Flight } from './state.js';

/**
 * Finishes the change that an earlier job left in flight, or proves that the database does not have its password.
 * It never applies anything, so it can revive nothing.
 */
export async function settle(run: Run): Promise<void> {
  const { flight, requests } = run.state;
  if (!flight) return;
  try {
    await settleFlight(run, await siteOf(run, flight), flight);
  } catch (error) {
    // Only a reset, which needs no earlier password, may go past a change whose outcome is unknown.
    const superseded = requests.some(({ reason, key }) => reason === 'reset' && !flight.requests.includes(key));
    if (!superseded || !run.isAdopted) throw error;
  }
}

async function settleFlight(run: Run, site: Site, flight: Flight): Promise<void> {
  const { value } = await readStored(run, site, { id: flight.versionId });
  if (value.kind === 'credential' && (await site.target.login(value.password)) === 'accepted') {
    await promote(run, site, flight, value);
    return;
  }
  const current = await readCurrent(run, site);
  if (value.kind !== 'credential') {
    // "Not found" may be a stale read. A write under the same id fails if the version exists after all.
    await stage(run, site, flight.versionId, { fields: current.value.fields, password: newPassword(run, site) });
  } else if (current.id === flight.versionId && !isReset(flight.reason)) {
    // The rotation was done, and someone has changed the password since. That is for a check to find.
    finishRequests(run, flight.requests);
    run.state.checkAt = run.now;
  }
  ground(run, flight);
}

/** The present definition may have mended the way to the database. It serves if it means the same user and secret. */
function siteOf(run: Run, { definition: then, secret }: Flight): Promise<Site> {
  const now = run.definition;
  return run.site(now?.secret === then.secret && now.username === then.username ? now : then, secret);
}
