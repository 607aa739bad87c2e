/** The function that takes jobs from the queue and runs each through the core. */
import type { SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { deployment, lambdaHandler, logger, metrics, observeEvent, type Invocation } from '../../shared/aws/lambda.js';
import { LOST_ITEM_REMEDY } from '../../shared/aws/ledger-item.js';
import { observeJob } from '../../shared/aws/observe-job.js';
import { membershipPortsFor, portsFor, withCircuitBreaker } from '../../shared/aws/wiring.js';
import { failureEventOf } from '../../shared/job/outbox.js';
import { reconcile, type Ports } from '../../shared/core/index.js';
import type { Outcome } from '../../shared/job/result.js';
import { SECOND } from '../../shared/schema/duration.js';
import { KeyturnError, messageOf } from '../../shared/schema/errors.js';
import { isReset, messageSchema, type Job, type Message } from '../../shared/schema/job.js';
import { BATCH_SIZE, METRIC } from '../../shared/schema/names.js';
import { redelivery, secondsUntilRetry } from './redelivery.js';

/** The least time left in which a job is started. With less, it would stop before it changed anything. */
const TIME_TO_START = 35 * SECOND;

type Batch = Invocation & { readonly hasBacklog: boolean };

export const handler = lambdaHandler(async (event: SQSEvent, invocation): Promise<SQSBatchResponse> => {
  const batchItemFailures: SQSBatchResponse['batchItemFailures'] = [];
  // Jobs for different credentials run concurrently, so that a dead database delays no other. Jobs for the same
  // credential run one after another.
  const turns = new Map<string | undefined, Promise<void>>();
  for (const record of event.Records) {
    const job = parseJob(record);
    const subject = job && subjectOf(job);
    const turn = async () => {
      const seconds = job
        ? await work(job, record, { ...invocation, hasBacklog: event.Records.length >= BATCH_SIZE })
        : 1;
      if (seconds === undefined) return;
      batchItemFailures.push({ itemIdentifier: record.messageId });
      await import('./job-queue.js')
        .then(({ comeAgain }) => comeAgain(record, seconds, invocation))
        .catch((error: unknown) => logger.warn('The job comes again later than it might', { error: messageOf(error) }));
    };
    turns.set(subject, (turns.get(subject) ?? Promise.resolve()).then(turn));
  }
  await Promise.all(turns.values());
  return { batchItemFailures };
});

/**
 * Runs one job. Returns the seconds after which its message must be delivered again, or undefined to acknowledge it.
 */
async function work(job: Message, record: SQSRecord, invocation: Batch): Promise<number | undefined> {
  const started = Date.now();
  const receives = Number(record.attributes.ApproximateReceiveCount);
  if (invocation.deadline - started < TIME_TO_START) return 1;
  try {
    const outcome = await carryOut(job, invocation);
    observeJob(job, outcome, Date.now() - started);
    return redelivery(job, outcome, receives, Date.now());
  } catch (error) {
    logger.error('The job could not be recorded, and will come again', { ...job, error: messageOf(error) });
    metrics.addMetric(METRIC.failed, 'Count', 1);
    return secondsUntilRetry(receives);
  }
}

async function carryOut(job: Message, invocation: Batch): Promise<Outcome> {
  if ('membership' in job) {
    const { reconcileMembership } = await import('../../shared/memberships/reconcile.js');
    return reconcileMembership(job, membershipPortsFor(invocation), invocation.deadline);
  }
  const ports = portsFor(invocation, { isReset: isReset(job) });
  // Two kinds of job are never put off by the circuit breaker: a command, because a person is waiting for it, and a
  // moved label, because consumers are waiting to hear of the new version.
  const mayBePutOff = invocation.hasBacklog && job.cause !== 'command' && job.cause !== 'label';
  const outcome = await reconcile(job, mayBePutOff ? withCircuitBreaker(ports) : ports, invocation.deadline);
  if (outcome.kind === 'unknown') await reportUnknown(job, ports);
  return outcome;
}

function subjectOf(job: Message): string {
  return 'membership' in job ? job.membership : job.credential;
}

function parseJob({ body, messageId }: SQSRecord): Message | undefined {
  try {
    return messageSchema.parse(JSON.parse(body));
  } catch {
    logger.error('This message is not a job, and goes to the dead-letter queue. Use a Rotation Requested event.', {
      messageId,
    });
    return undefined;
  }
}

/**
 * Publishes a failure for a request or a schedule that names a credential with no ledger item. For a schedule that is
 * always a fault, because removing a credential deletes its schedule and keeps its ledger item.
 */
async function reportUnknown(job: Job, ports: Ports): Promise<void> {
  if (job.cause !== 'request' && job.cause !== 'schedule') return;
  const { credential } = job;
  const message =
    job.cause === 'request'
      ? `${deployment} has no credential ${credential}. Check the id (case matters), or deploy it first.`
      : `The schedule of ${credential} fired, and the ledger has no item for it, so it is no longer rotated or checked.`;
  const error = new KeyturnError('credential-unknown', `${message} ${LOST_ITEM_REMEDY}`);
  const event = failureEventOf({ deployment, credential }, error, Date.now(), {
    requestIds: 'requestId' in job ? [job.requestId] : undefined,
  });
  observeEvent(event);
  await ports.publisher.publish(event);
}
