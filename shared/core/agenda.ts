/**
 * Everything that Keyturn may do for a credential, and when. This is pure. The job runs what is due here, the sweep
 * wakes at the earliest time here, and `apply --dry-run` and `status` report from the same list.
 */
import type { Lane } from '../job/result.js';
import { factsOfConsumer } from '../schema/consumers/index.js';
import { HOUR } from '../schema/duration.js';
import type { Reason } from '../schema/events.js';
import { triggerOf } from './state/digests.js';
import {
  deliveredCopies,
  holdOf,
  isUnannounced,
  isWaiting,
  pausedUntil,
  staleConsumers,
  type Hold,
} from './state/queries.js';
import type { Grace, Snapshot, State } from './state/state.js';

/** Within a lane, tasks run in this order, and the first that does not finish stops the rest. */
const RULES: readonly Rule[] = [
  // Before the rollouts, since one that is slow would stop the lane.
  { kind: 'check-copies', lane: 'refresh', due: copiesAreUnchecked },
  { kind: 'refresh', lane: 'refresh', due: consumersAreStale },
  { kind: 'retire', lane: 'retire', due: graceIsOver },
  { kind: 'retire-former', lane: 'retire', due: formerGraceIsOver },
  { kind: 'recover', lane: 'change', due: changeWasInterrupted },
  { kind: 'adopt', lane: 'change', due: definitionIsUnproved },
  { kind: 'queue-trigger', lane: 'change', due: triggerHasChanged },
  { kind: 'rotate', lane: 'change', due: requestsAreWaiting },
  { kind: 'end-sessions', lane: 'change', due: sessionsMustEnd },
  // After the rotation, so that a reset does not wait while the provider adds a replica, for example.
  { kind: 'await-provider', lane: 'change', due: providerIsBusy },
  { kind: 'check', lane: 'check', due: checkIsDue },
  { kind: 'audit-admin', lane: 'audit', due: auditIsDue },
  { kind: 'publish', lane: 'publish', due: eventsAreOwed },
];

export type TaskKind =
  | 'check-copies'
  | 'refresh'
  | 'retire'
  | 'retire-former'
  | 'recover'
  | 'adopt'
  | 'queue-trigger'
  | 'rotate'
  | 'end-sessions'
  | 'await-provider'
  | 'check'
  | 'audit-admin'
  | 'publish';

interface Rule {
  readonly kind: TaskKind;
  readonly lane: Lane;
  /** Undefined if the task is not wanted at all. */
  readonly due: (snapshot: Snapshot, occasion: Occasion) => Due | undefined;
}

export interface Task extends Due {
  readonly kind: TaskKind;
  readonly lane: Lane;
  /** When the lane's back-off ends: 0 if it has not failed, and Infinity if it has been given up. */
  readonly retryAt: number;
}

interface Due {
  /** When the task is wanted, once a pause or a grace period that holds it has ended. 0 means at once. */
  readonly at: number;
  /** Tasks that must finish first, whatever the time. */
  readonly after?: readonly TaskKind[];
  /** For a rotation: its reasons, and what holds it. */
  readonly reasons?: readonly Reason[];
  readonly hold?: Hold | undefined;
  /** For a check: whether it logs in even if the store's current version is the verified one. */
  readonly mustLogIn?: boolean;
}

/** What is special about the job that asks. The sweep's view is that of a job with nothing special. */
export interface Occasion {
  /** An operator waits. */
  readonly isInteractive?: boolean;
  /** The job was started because someone moved the secret's current label. */
  readonly hasLabelMoved?: boolean;
  readonly skipsBackOff?: boolean;
}

/** The tasks that are wanted now or later, in order. */
export function agenda(live: Snapshot, occasion: Occasion = {}): Task[] {
  // Read once, so that every rule sees the same moment and the definition's digest is worked out only once.
  const { state, declared, definition, revision, consumers, isAdopted, now } = live;
  const snapshot = { state, declared, definition, revision, consumers, isAdopted, now };
  const tasks: Task[] = [];
  for (const { kind, lane, due } of RULES) {
    const found = due(snapshot, occasion);
    // A check and an audit keep timers, and their rules put the time of a retry in the timer's place.
    const waitsOutBackOff = lane !== 'check' && lane !== 'audit' && !occasion.isInteractive && !occasion.skipsBackOff;
    if (found) tasks.push({ kind, lane, retryAt: waitsOutBackOff ? backOffEnd(state, lane) : 0, ...found });
  }
  return tasks;
}

/** When the task can start. Infinity while it waits for another task, which has a time of its own. */
export function startOf({ at, retryAt, after = [] }: Pick<Task, 'at' | 'retryAt' | 'after'>): number {
  return after.length > 0 ? Infinity : Math.max(at, retryAt);
}

export function kindsIn(lane: Lane): TaskKind[] {
  return RULES.filter((rule) => rule.lane === lane).map(({ kind }) => kind);
}

export function backOffEnd({ failures }: State, lane: Lane): number {
  const failure = failures[lane];
  return failure ? (failure.retryAt ?? Infinity) : 0;
}

/** A copy is looked at every hour, before a retirement, and whenever an operator waits for the job. */
function copiesAreUnchecked(snapshot: Snapshot, { isInteractive }: Occasion): Due | undefined {
  const checkedAt = Math.min(...deliveredCopies(snapshot).map(({ rollout }) => rollout.checkedAt ?? 0));
  if (checkedAt === Infinity) return undefined;
  const { until = 0 } = snapshot.state.cleanup.grace ?? {};
  const at = Math.min(checkedAt + HOUR, until > checkedAt ? until : Infinity);
  return { at: Math.max(isInteractive ? 0 : at, pausedUntil(snapshot.state)), after: adoption(snapshot) };
}

function consumersAreStale(snapshot: Snapshot): Due | undefined {
  return staleConsumers(snapshot).length > 0 ? { at: 0, after: adoption(snapshot) } : undefined;
}

function graceIsOver(snapshot: Snapshot): Due | undefined {
  const due = endOfGrace(snapshot, snapshot.state.cleanup.grace);
  return due && { ...due, after: [...adoption(snapshot), ...due.after] };
}

function formerGraceIsOver(snapshot: Snapshot): Due | undefined {
  const { formerGrace } = snapshot.state.cleanup;
  return formerGrace?.obstacle ? undefined : endOfGrace(snapshot, formerGrace);
}

/** Nothing is retired while a declared consumer may still need it. */
export function endOfGrace(snapshot: Snapshot, grace: Grace | undefined) {
  const { state } = snapshot;
  const after = [
    ...when(state.change.open, 'recover'),
    ...when(isUnannounced(state), 'publish'),
    ...when(staleConsumers(snapshot).length > 0, 'refresh'),
  ];
  return grace && { at: Math.max(grace.until, pausedUntil(state)), after };
}

/** No pause holds this, since the stored password may have stopped working. */
function changeWasInterrupted({ state }: Snapshot): Due | undefined {
  return state.change.open && { at: 0 };
}

function definitionIsUnproved({ state, definition, isAdopted }: Snapshot, occasion: Occasion): Due | undefined {
  return definition && !isAdopted ? { at: endOfPause(state, occasion) } : undefined;
}

/** The waiting requests must catch up with the definition's `rotateWhenChanged` map: one is missing, or outdated. */
function triggerHasChanged(snapshot: Snapshot): Due | undefined {
  const { waiting } = snapshot.state.requests;
  const isOutdated = waiting.some(({ reason, key }) => reason === 'trigger' && key !== triggerKey(snapshot.state));
  return isOutdated || isTriggerUnqueued(snapshot) ? { at: 0 } : undefined;
}

function isTriggerUnqueued({ state, definition }: Snapshot): boolean {
  const trigger = definition && triggerOf(definition);
  if (state.deploy?.status !== 'pending' || trigger === undefined) return false;
  return (
    trigger !== state.requests.appliedTrigger && !state.requests.waiting.some(({ key }) => key === triggerKey(state))
  );
}

export function triggerKey({ deploy }: State): string {
  return `trigger:${deploy?.revision}`;
}

function requestsAreWaiting(snapshot: Snapshot): Due | undefined {
  const { state, now } = snapshot;
  const { delegated } = state.change;
  // The owner has been asked already, so no hold can stop this rotation any more.
  if (delegated) return { at: 0, after: adoption(snapshot), reasons: [delegated.reason] };

  // The map of a first adoption is taken as applied, so only a later one leads to a rotation.
  const isTriggered = isTriggerUnqueued(snapshot) && state.adoption.proof.kind !== 'none';
  const reasons = [...state.requests.waiting.map(({ reason }) => reason), ...when(isTriggered, 'trigger')];
  if (reasons.length === 0) return undefined;
  const hold = holdOf(state, now);
  const after = [...adoption(snapshot), ...when(state.requests.waiting.length === 0, 'queue-trigger')];
  if (reasons.every((reason) => reason === 'schedule') && isDeliveryStuck(snapshot)) after.push('refresh');
  if (hold?.by === 'grace')
    after.push(...(state.cleanup.grace ? (['retire'] as const) : when(isUnannounced(state), 'publish')));
  return { at: hold?.until ?? 0, after, reasons, hold };
}

/** A rotation that nobody is waiting for must not end a password that works while the next one cannot be delivered. */
function isDeliveryStuck(snapshot: Snapshot): boolean {
  const { failures, checks } = snapshot.state;
  const holdsCopy = staleConsumers(snapshot).some((consumer) => factsOfConsumer(consumer).holdsCopy);
  return holdsCopy && failures.refresh !== undefined && !checks.drift;
}

function sessionsMustEnd({ state }: Snapshot): Due | undefined {
  return state.cleanup.mustEndSessions ? { at: 0 } : undefined;
}

function providerIsBusy({ state }: Snapshot, occasion: Occasion): Due | undefined {
  return state.adoption.providerWait && { at: endOfPause(state, occasion) };
}

function checkIsDue(snapshot: Snapshot, { hasLabelMoved, isInteractive }: Occasion): Due | undefined {
  const { state, definition, now } = snapshot;
  // An operator who has brought a node back does not wait out the back-off.
  const isNodeBehind = state.cleanup.nodesInDoubt || state.failures.check?.code === 'replica-unreachable';
  const retryAt = isInteractive && isNodeBehind ? 0 : state.failures.check?.retryAt;
  const loginAt = retryAt ?? state.checks.loginAt ?? Infinity;
  const compareAt = retryAt ?? state.checks.compareAt ?? Infinity;
  // A version that someone else wrote is announced at once, even during a pause. Nor does a pause keep a node
  // on a password that a reset has ended.
  const heldUntil = state.cleanup.nodesInDoubt ? 0 : pausedUntil(state);
  const at = hasLabelMoved ? 0 : Math.max(Math.min(loginAt, compareAt), heldUntil);
  return definition && { at, after: tasksBeforeAnyLogin(snapshot), mustLogIn: loginAt <= now };
}

function auditIsDue(snapshot: Snapshot, { isInteractive }: Occasion): Due | undefined {
  const { state, definition } = snapshot;
  const { audit, check } = state.failures;
  // While checks fail, an audit would most likely report their cause a second time.
  const timer = check ? Infinity : (audit?.retryAt ?? state.checks.auditAt ?? Infinity);
  return (
    definition && {
      at: Math.max(isInteractive && audit ? 0 : timer, pausedUntil(state)),
      after: tasksBeforeAnyLogin(snapshot),
    }
  );
}

function eventsAreOwed({ state }: Snapshot): Due | undefined {
  return state.journal.outbox.length > 0 ? { at: 0 } : undefined;
}

/** A reset passes a pause. So does a stack's deploy, which cannot wait one out; an `apply` from cron can. */
function endOfPause(state: State, { isInteractive }: Occasion): number {
  return isWaiting(state, 'reset') || (state.deploy?.status === 'pending' && !isInteractive) ? 0 : pausedUntil(state);
}

function adoption({ isAdopted }: Snapshot): TaskKind[] {
  return when(!isAdopted, 'adopt');
}

/** A refused login proves nothing until the definition is adopted and no change is under way. */
function tasksBeforeAnyLogin(snapshot: Snapshot): TaskKind[] {
  const { open, delegated } = snapshot.state.change;
  return [...adoption(snapshot), ...when(open, 'recover'), ...when(delegated, 'rotate')];
}

function when<const Item>(condition: unknown, item: Item): Item[] {
  return condition ? [item] : [];
}
