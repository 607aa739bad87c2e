/** Turns every reason to change a password into a request in the ledger, once. */
import type { Definition } from '../schema/definition.js';
import { DAY, SECOND } from '../schema/duration.js';
import type { Reason } from '../schema/events.js';
import type { Job } from '../schema/job.js';
import { nextDue } from '../schema/schedule.js';
import { digest, triggerOf } from './digest.js';
import type { Run } from './run.js';
import type { Request, State } from './state.js';
import { missedAt, tolerance } from './timetable.js';

/** Longer than the queue and the dead-letter queue together keep a message. */
const REMEMBER_FOR = 30 * DAY;
const MOST_REMEMBERED = 3000;
const MOST_WAITING = 100;

/** Of several waiting requests, the first reason here names the change. */
const PRECEDENCE: Reason[] = ['reset', 'database-created', 'drift', 'trigger', 'manual', 'schedule'];

/** Notes what the job and the clock ask for. True if any of it is new, and so worth trying despite a failure. */
export function takeRequests(run: Run, job: Job): boolean {
  const redefined = takeRevision(run);
  if (!run.definition) return redefined;
  const scheduled = takeSchedule(run, run.definition, job);
  const requested = job.cause === 'request' && takeRequest(run.state, job);
  return redefined || scheduled || requested;
}

export function leadingReason(requests: Request[]): Reason | undefined {
  return PRECEDENCE.find((reason) => requests.some((request) => request.reason === reason));
}

/** Whether the old password is presumed leaked or lost, and so must never be put back. */
export function isReset(reason: Reason): boolean {
  return reason === 'reset' || reason === 'drift' || reason === 'database-created';
}

export function outsideIds(requests: Request[]): string[] | undefined {
  const ids = requests.flatMap((request) => request.id ?? []);
  return ids.length > 0 ? ids : undefined;
}

export function finishRequests(run: Run, keys: string[]): Request[] {
  const { state, now } = run;
  const answered = state.requests.filter((request) => keys.includes(request.key));
  state.requests = state.requests.filter((request) => !keys.includes(request.key));
  for (const request of answered) {
    if (request.id !== undefined) state.finished[request.key] = now;
    if (request.trigger !== undefined) state.trigger = request.trigger;
  }
  const recent = Object.entries(state.finished).filter(([, at]) => at > now - REMEMBER_FOR);
  state.finished = Object.fromEntries(recent.sort(([, a], [, b]) => a - b).slice(-MOST_REMEMBERED));
  if (!state.requests.some((request) => request.reason === 'schedule')) delete state.overdueSince;
  return answered;
}

/** Starts the schedule's and the check's clocks, or restarts those that the definition changed. */
export function windClocks(run: Run, definition: Definition): void {
  const { state, now } = run;
  const { expression, timeZone } = definition.schedule;
  const key = digest([expression, timeZone]);
  if (state.schedule?.key !== key) {
    state.schedule = { key, dueAt: nextDue(definition.schedule, now) };
    state.requests = state.requests.filter((request) => request.reason !== 'schedule');
    delete state.overdueSince;
  }
  const every = definition.checkEverySeconds;
  state.checkAt = every === undefined ? undefined : Math.min(state.checkAt ?? Infinity, now + every * SECOND);
}

function takeRevision(run: Run): boolean {
  const { state, definition, revision, now } = run;
  if (state.deploy?.revision === revision) return false;
  state.deploy = { revision, since: now, status: 'pending' };
  // A map that the definition no longer has asks for nothing, unless its rotation has already begun.
  const begun = (request: Request) => state.flight?.requests.includes(request.key) ?? false;
  state.requests = state.requests.filter((request) => begun(request) || (definition && request.reason !== 'trigger'));
  if (!definition) forgetDefinition(state);
  else if (run.isAdopted) windClocks(run, definition);
  return true;
}

/** What must outlive a definition stays: the sequence, the answered requests, the last verified version. */
function forgetDefinition(state: State): void {
  delete state.adopted;
  delete state.schedule;
  delete state.overdueSince;
  delete state.checkAt;
  delete state.compareAt;
  delete state.drift;
  delete state.failures.change;
  delete state.failures.check;
}

/** Asks for a rotation if a waiting deploy has another map than the one last applied. */
export function takeTrigger({ state, definition }: Run): void {
  const trigger = definition && triggerOf(definition);
  if (state.deploy?.status !== 'pending' || trigger === undefined || trigger === state.trigger) return;
  const key = `trigger:${state.deploy.revision}`;
  if (!state.requests.some((request) => request.key === key)) state.requests.push({ key, reason: 'trigger', trigger });
}

function takeSchedule(run: Run, { schedule }: Definition, job: Job): boolean {
  const { state, now } = run;
  const dueAt = state.schedule?.dueAt;
  if (!state.schedule || dueAt === undefined) return false;
  if (now < (job.cause === 'schedule' ? dueAt - tolerance(schedule, dueAt) : missedAt(schedule, dueAt))) return false;
  state.schedule.dueAt = nextDue(schedule, Math.max(now, dueAt), dueAt);
  state.overdueSince ??= dueAt;
  if (!state.requests.some((request) => request.reason === 'schedule')) {
    state.requests.push({ key: `schedule:${dueAt}`, reason: 'schedule' });
  }
  return true;
}

function takeRequest(state: State, { requestId, action }: Extract<Job, { cause: 'request' }>): boolean {
  const key = digest([action, requestId]);
  if (Object.hasOwn(state.finished, key) || state.requests.some((request) => request.key === key)) return false;
  const reason = action === 'reset' ? 'reset' : 'manual';
  // Past the limit a request rides on those like it that are waiting anyway.
  const riding = state.requests.length >= MOST_WAITING && state.requests.at(-1)?.reason === reason;
  if (!riding) state.requests.push({ key, reason, id: requestId });
  return true;
}
