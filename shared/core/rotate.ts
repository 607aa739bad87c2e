/** One change of password: stage, apply, verify, promote. */
import { SECOND } from '../schema/duration.js';
import { FAILURES, hasCode, KeyturnError } from '../schema/errors.js';
import type { Reason } from '../schema/events.js';
import { invalidSecret, readCurrent, readStored, type Stored } from './current.js';
import { beginFlight, ground } from './flight.js';
import { openChange } from './open-change.js';
import type { AcceptingChange, PickingChange } from './ports.js';
import { insist, promote } from './promote.js';
import { isReset } from './requests.js';
import type { Run, Site } from './run.js';
import { newPassword, stage, type Staged } from './stage.js';
import type { Flight } from './state.js';

/** Longer than a target's server-side timeouts, so that no statement of ours can take effect after the lease. */
const TIME_TO_APPLY = 20 * SECOND;

export async function rotate(run: Run, site: Site, reason: Reason): Promise<void> {
  const current = await readCurrent(run, site);
  if (current.value.kind === 'invalid' && reason !== 'reset') throw invalidSecret(site, current.value);
  const { change, way } = await openChange(run, site, current, reason);
  // A spare holds a password of our choosing, which such a target cannot take.
  if (change.kind === 'picks') delete run.state.spare;
  try {
    const { flight, isSpare } = await beginFlight(run, site, { reason, base: current.id, way });
    if (change.kind === 'picks') await takePassword(run, site, flight, change, current);
    else await givePassword(run, site, flight, change, current, await stageOurs(run, site, flight, current, isSpare));
  } finally {
    await change.close();
  }
}

async function stageOurs(run: Run, site: Site, flight: Flight, current: Stored, isSpare: boolean): Promise<Staged> {
  try {
    const spare = isSpare ? (await readStored(run, site, { id: flight.versionId })).value : undefined;
    const staged =
      spare?.kind === 'credential' ? spare : { fields: current.value.fields, password: newPassword(run, site) };
    if (staged !== spare) await stage(run, site, flight.versionId, staged);
    run.needTime(TIME_TO_APPLY);
    return staged;
  } catch (error) {
    ground(run, flight);
    throw error;
  }
}

async function givePassword(
  run: Run,
  site: Site,
  flight: Flight,
  change: AcceptingChange,
  current: Stored,
  staged: Staged,
): Promise<void> {
  const outcome = await change.apply(staged.password);
  if (outcome !== 'applied') {
    ground(run, flight);
    // A policy would only reject the same password again.
    if (hasCode(outcome.unapplied, 'password-rejected')) delete run.state.spare;
    throw outcome.unapplied;
  }
  try {
    await verify(site, staged.password);
    await promote(run, site, flight, staged);
  } catch (error) {
    if (willLast(error)) await putBack(run, site, flight, change, current);
    throw error;
  }
}

async function takePassword(run: Run, site: Site, flight: Flight, change: PickingChange, current: Stored) {
  run.needTime(TIME_TO_APPLY);
  const staged = { fields: current.value.fields, password: run.conceal(await change.pick()) };
  await insist(run, () => stage(run, site, flight.versionId, staged));
  await verify(site, staged.password);
  await promote(run, site, flight, staged);
}

async function verify({ target, definition }: Site, password: string): Promise<void> {
  if ((await target.login(password)) === 'accepted') return;
  await target.explainRefusal();
  throw new KeyturnError(
    'verification-failed',
    `The database took a new password for "${definition.username}" and then refused it. Check that the user logs in ` +
      'with a password that the server itself keeps, and that the host is the server and not a proxy or a pooler.',
  );
}

function willLast(error: unknown): boolean {
  return error instanceof KeyturnError && (FAILURES[error.code] === 'never' || error.code === 'access-denied');
}

/** The new password cannot become current soon, so consumers get back the one that they have. */
async function putBack(run: Run, site: Site, flight: Flight, change: AcceptingChange, old: Stored): Promise<void> {
  if (isReset(flight.reason) || old.value.kind !== 'credential' || old.id !== run.state.verified?.versionId) return;
  try {
    if (flight.base !== old.id || (await readStored(run, site, 'current')).id !== old.id) return;
    run.needTime(TIME_TO_APPLY);
    if ((await change.apply(old.value.password)) === 'applied') ground(run, flight);
  } catch {
    // The flight stays in the ledger and the next job settles it. The first error is the one to report.
  }
}
