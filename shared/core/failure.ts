/** Decides, for a failure, whether and when to try again and whether subscribers hear of it. */
import { DAY, HOUR, MINUTE, SECOND } from '../schema/duration.js';
import { FAILURES, KeyturnError, messageOf } from '../schema/errors.js';
import { DETAIL_TYPE } from '../schema/names.js';
import { owe } from './announce.js';
import { isDeployed } from './deploy.js';
import { outsideIds } from './requests.js';
import type { Run } from './run.js';
import { remember, type Failure, type Lane } from './state.js';

const FIRST_PAUSE = 5 * SECOND;
const LONGEST_PAUSE = HOUR;
/** Outlasts the seven days for which RDS lets a database stay stopped. */
const GIVE_UP_AFTER = 8 * DAY;
/** Someone is watching a deploy. This is enough for new IAM policies and firewall rules to take effect. */
const DEPLOY_PATIENCE = 2 * MINUTE;
const QUIET_FOR = 5 * MINUTE;

export function recordFailure(run: Run, lane: Lane, cause: unknown): Failure {
  const { state, now } = run;
  const { code, message } = explain(run, cause);
  const last = state.failures[lane];
  const before = last?.retryAt === undefined ? undefined : last;
  const failure: Failure = { code, message, since: before?.since ?? now, attempts: (before?.attempts ?? 0) + 1 };
  state.failures[lane] = failure;

  const deploy = lane === 'change' && state.deploy?.status === 'pending' && !isDeployed(run) ? state.deploy : undefined;
  const hopeless = FAILURES[code] === 'never' || now - failure.since > GIVE_UP_AFTER;
  const givesUp = hopeless || (deploy !== undefined && now - deploy.since > DEPLOY_PATIENCE);
  // An owed event is never given up, nor is a password that the database may already have.
  const mustGoOn = lane === 'publish' || (lane === 'change' && state.flight !== undefined && !isOrphan(run, failure));
  const willRetry = !givesUp || mustGoOn;
  if (willRetry) {
    const longest = deploy && !givesUp ? 4 * FIRST_PAUSE : LONGEST_PAUSE;
    failure.retryAt = now + Math.min(longest, FIRST_PAUSE * 2 ** Math.min(failure.attempts - 1, 20));
  }
  if (deploy && givesUp) state.deploy = { ...deploy, status: 'failed', message: `${message} (${code})` };

  // A check that fails the same way at every turn is one incident; each refused request deserves its answer.
  failure.reported = (lane === 'check' ? last : before)?.reported;
  const mayPass = FAILURES[code] === 'quiet' || (deploy !== undefined && !givesUp);
  const quiet = mayPass && willRetry && now - failure.since < QUIET_FOR;
  if (!quiet && lane !== 'publish') report(run, lane, failure);
  if (lane === 'change' && !willRetry) state.requests = [];
  return failure;
}

/** A change whose credential was removed, and whose database has not answered for days. */
function isOrphan(run: Run, failure: Failure): boolean {
  return !run.definition && run.now - failure.since > GIVE_UP_AFTER;
}

function report(run: Run, lane: Lane, failure: Failure): void {
  const { code, message } = failure;
  const willRetry = failure.retryAt !== undefined;
  const requestIds = lane === 'change' ? outsideIds(run.state.requests) : undefined;
  const summary = [code, willRetry, requestIds?.length ?? 0].join(' ');
  if (failure.reported === summary) return;
  failure.reported = summary;
  remember(run.state, { at: run.now, what: 'failed', code });
  owe(run, DETAIL_TYPE.failed, { code, message, willRetry, failedAt: new Date(run.now).toISOString(), requestIds });
}

function explain(run: Run, cause: unknown): KeyturnError {
  if (cause instanceof KeyturnError) return cause;
  const detail = run.scrub(messageOf(cause)).slice(0, 500);
  return new KeyturnError('internal', `Keyturn met an error that it does not know: ${detail}. Please report it.`);
}
