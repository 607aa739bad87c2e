import { hasCode } from '../schema/errors.js';
import type { KeyturnEvent } from '../schema/events.js';
import type { Job } from '../schema/job.js';
import { adopt } from './adopt.js';
import { announce } from './announce.js';
import { awaitServer } from './await-server.js';
import { closeDeploy } from './deploy.js';
import { recordFailure } from './failure.js';
import { observe } from './observe.js';
import type { Ports } from './ports.js';
import { refreshConsumers } from './refresh.js';
import { leadingReason, takeRequests, takeTrigger } from './requests.js';
import { endSessions, retire } from './retire.js';
import { rotate } from './rotate.js';
import { Run } from './run.js';
import { settle } from './settle.js';
import type { Failure, Lane } from './state.js';
import { isHeldByGrace, laneOpensAt, lookupOf, retireAt } from './timetable.js';

type LaneFailure = Failure & { lane: Lane };

export type Outcome =
  /** Another job holds the lease. Nothing of this one was recorded, so it must come again. */
  | { kind: 'busy' }
  | { kind: 'unknown' }
  /** The job is in the ledger's hands: whatever remains, the sweep takes up at `wakeAt`. */
  | { kind: 'recorded'; raised: KeyturnEvent[]; failures: LaneFailure[]; wakeAt: number | undefined };

/**
 * Does whatever remains to be done for one credential, before `deadline`. A job is safe to repeat, delay or kill.
 * Throws only if the ledger cannot be written; the job must then come again.
 */
export async function reconcile(job: Job, ports: Ports, deadline: number): Promise<Outcome> {
  const lease = { credential: job.credential, token: ports.random.uuid(), until: deadline };
  const acquired = await ports.ledger.acquire(lease, ports.clock.now());
  if (acquired.kind !== 'held') return acquired;
  const run = new Run(ports, lease, acquired.entry);
  const { state } = run;
  const failures: LaneFailure[] = [];
  const step = async (lane: Lane, work: (run: Run) => Promise<void>, isNews = false) => {
    if (isNews || laneOpensAt(state, lane) <= run.now) await attempt(run, lane, failures, work);
  };

  const isNews = takeRequests(run, job);
  await step('refresh', refreshConsumers);
  if (retireAt(run) <= run.now) await step('retire', retire);
  const sequence = state.sequence;
  await step('change', change, isNews);

  const waiting = state.requests.length;
  await step('check', () => observe(run, job), true);
  if (state.requests.length > waiting) await step('change', change, true);

  closeDeploy(run);
  // A sequence number is in the ledger before anyone hears it, so that it never names two versions.
  if (run.raised.length > 0) await run.save();
  await step('publish', announce, run.raised.length > 0);
  if (state.sequence > sequence) await step('refresh', refreshConsumers, true);
  await run.save(true);

  if (!run.definition && job.cause === 'request') return { kind: 'unknown' };
  return { kind: 'recorded', raised: run.raised, failures, wakeAt: lookupOf(run).wakeAt };
}

async function change(run: Run): Promise<void> {
  await settle(run);
  if (!run.isAdopted) await awaitServer(run);
  await adopt(run);
  takeTrigger(run);
  const reason = run.state.delegated?.reason ?? leadingReason(run.state.requests);
  const site = reason && !isHeldByGrace(run.state) ? await run.adoptedSite() : undefined;
  if (site && reason) await rotate(run, site, reason);
  else if (!run.definition) run.state.requests = [];
  if (run.state.endsSessions) await endSessions(run);
  // Last, so that a reset does not wait for a reader to be created.
  if (run.state.settling) await awaitServer(run);
}

async function attempt(
  run: Run,
  lane: Lane,
  failures: LaneFailure[],
  work: (run: Run) => Promise<void>,
): Promise<void> {
  try {
    await work(run);
    // A check clears its own failure, since it often has nothing to do and so proves nothing.
    if (lane !== 'check') run.state.failures[lane] = undefined;
  } catch (error) {
    if (hasCode(error, 'lease-lost')) throw error;
    failures.push({ lane, ...recordFailure(run, lane, error) });
  }
}
