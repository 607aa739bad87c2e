/** Sends a request to rotate or to reset, and follows it to its end. */
import { setTimeout } from 'node:timers/promises';
import { requestKey, wasAnswered, type Answer } from '../../shared/core/index.js';
import { SECOND } from '../../shared/schema/duration.js';
import { FAILURES, KeyturnError } from '../../shared/schema/errors.js';
import type { Command } from '../../shared/schema/job.js';
import { DETAIL_TYPE } from '../../shared/schema/names.js';
import type { Context } from '../context.js';
import { EXIT } from '../exit.js';
import { time } from '../output.js';

type Request = Extract<Command, { kind: 'request' }>;

export interface Asked extends Answer {
  /** Whether a stack has kept the request, to try it again soon. `outcome` then waits for that. */
  readonly isWaiting: boolean;
  /** Prints the failures, and returns the exit status. */
  readonly outcome: (context: Context) => Promise<number>;
}

export async function ask(context: Context, id: string, request: Request, { waits = true } = {}): Promise<Asked> {
  const { output } = context;
  const work = context.backend.submit(id, request, { waits });
  const answer = await (request.action === 'reset'
    ? context.perform(id, work.then(withSessions)).then((done) => withChecksAsWarnings(context, id, done))
    : context.act(id, work));
  const { refusal } = answer;
  if (refusal?.by === 'repeat') output.say(`${id}: the request ${request.requestId} has been carried out before`);
  if (refusal?.by === 'pause')
    output.error(
      `paused until ${time(refusal.until)}. Run "keyturn resume ${id}" first; only a reset runs during a pause.`,
      { code: 'paused', subject: id },
    );
  if (refusal?.by === 'grace') {
    const until =
      refusal.until > Date.now() ? `until ${time(refusal.until)}` : 'until it has been retired (see "keyturn status")';
    output.error(`the old credential is in its grace period ${until}. Wait, or add --end-grace to cut that short.`, {
      code: 'in-grace-period',
      subject: id,
    });
  }
  const mayPass =
    context.backend.kind === 'deployed' &&
    answer.failures.some(({ code, lane }) => lane === 'change' && ['patient', 'quiet'].includes(FAILURES[code]));
  const isWaiting = mayPass && !refusal;
  const outcome = async (context: Context) => {
    const status = isWaiting ? await follow(context, id, request, answer) : context.report(id, answer);
    return refusal && refusal.by !== 'repeat' ? EXIT.failed : status;
  };
  return { ...answer, isWaiting, outcome };
}

/** The check that follows a reset fails while a node is away. The password has been replaced all the same. */
function withChecksAsWarnings({ output }: Context, id: string, answer: Answer): Answer {
  for (const { lane, message, code } of answer.failures)
    if (lane === 'check') output.warn(`warning: ${id}: ${message} (${code})`);
  return { ...answer, failures: answer.failures.filter(({ lane }) => lane !== 'check') };
}

/** Adds `sessions` to the reset's own event, for --json. A line of its own would break readers that expect only events. */
function withSessions(answer: Answer): Answer {
  const { events, openSessions = null, notVisited } = answer;
  const own = notVisited && events.findLast((event) => event['detail-type'] === DETAIL_TYPE.changed);
  const sessions = { open: openSessions, notVisited };
  return { ...answer, events: events.map((event) => (event === own ? { ...event, sessions } : event)) };
}

/**
 * Polls the ledger while the service waits for something, such as RDS. Ends when the request is answered. Throws if the
 * service reports a new failure, keeps failing, or drops the request.
 */
async function follow(context: Context, id: string, request: Request, answer: Answer): Promise<number> {
  const key = requestKey(request);
  let [failure] = answer.failures;
  const wait = async () => {
    for (; ; await setTimeout(SECOND)) {
      const { state } = await context.backend.entry(id);
      const { requests, failures } = state;
      if (wasAnswered(state, key)) {
        const { lastChange } = state.journal;
        if (lastChange && !answer.events.some((event) => event['detail-type'] === lastChange['detail-type']))
          context.output.event(lastChange);
        return EXIT.done;
      }
      const isNewlyReported =
        failures.change?.reported !== undefined && failures.change.reported !== answer.failures[0]?.reported;
      failure = failures.change ? { ...failures.change, lane: 'change' } : failure;
      const isTooLong = failure !== undefined && FAILURES[failure.code] === 'quiet' && failure.attempts > 6;
      if (isNewlyReported || isTooLong || !requests.waiting.some((each) => each.key === key))
        throw new KeyturnError(failure?.code ?? 'internal', failure?.message ?? 'The service has dropped the request.');
    }
  };
  return context.output.progress(() => `${id}: ${failure?.message}`, wait());
}
