/** The function that Secrets Manager calls, once for each of a rotation's four steps. It runs the worker's core. */
import { setTimeout } from 'node:timers/promises';
import * as z from 'zod';
import { deployment, lambdaHandler, observeEvent, type Invocation } from '../../shared/aws/lambda.js';
import { subjectsUsing } from '../../shared/aws/ledger-index.js';
import { LOST_ITEM_REMEDY } from '../../shared/aws/ledger-item.js';
import { observeJob } from '../../shared/aws/observe-job.js';
import { ledgerTable, portsFor } from '../../shared/aws/wiring.js';
import { failureEventOf } from '../../shared/job/outbox.js';
import { reconcile } from '../../shared/core/index.js';
import { SECOND } from '../../shared/schema/duration.js';
import { KeyturnError } from '../../shared/schema/errors.js';
import { describeIssues } from '../../shared/schema/fields.js';
import { STEPS, type StepJob } from '../../shared/schema/job.js';

/** The event must never be logged, because RotationToken is a secret. */
const eventSchema = z.object({
  Step: z.enum(STEPS),
  SecretId: z.string().min(1),
  ClientRequestToken: z.string().min(32).max(64),
  RotationToken: z.string().nullish(),
});

/** The least time left in which a step is started. With less, it would stop before it changed anything. */
const TIME_TO_START = 30 * SECOND;
/** Pauses before each look-up of the secret, since the ledger's index may not show a recent deploy yet. */
const LOOKUP_PAUSES = [0, 200, 1000, 2000];

/** If this throws, Secrets Manager counts the step as failed, shows the message, and starts the steps again later. */
export const handler = lambdaHandler(async (raw: unknown, invocation): Promise<void> => {
  const { data, error } = eventSchema.safeParse(raw);
  if (error) throw new KeyturnError('request-invalid', `This is not a step of a rotation: ${describeIssues(error)}.`);
  const { Step: step, SecretId, ClientRequestToken: token, RotationToken: rotationToken } = data;
  const ports = portsFor(invocation, {
    rotation: rotationToken ? { versionId: token, token: rotationToken } : undefined,
  });
  const secret = await ports.store.locate(SecretId);
  const job: StepJob = { cause: 'step', credential: await credentialOf(secret, invocation), secret, step, token };

  for (const started = Date.now(); invocation.deadline - Date.now() > TIME_TO_START; await setTimeout(250)) {
    const outcome = await reconcile(job, ports, invocation.deadline);
    if (outcome.kind === 'busy') continue;
    observeJob(job, outcome, Date.now() - started);
    if (outcome.kind === 'unknown') throw notAttached(secret);
    const failure = outcome.failures.findLast(({ lane }) => lane === 'change' || lane === 'check');
    if (failure) throw new KeyturnError(failure.code, `${failure.message} (${failure.code})`);
    return;
  }
  throw new KeyturnError('rotation-refused', `Another job is working on ${job.credential} just now.`);
});

async function credentialOf(secret: string, invocation: Invocation): Promise<string> {
  const { ledger, publisher } = portsFor(invocation);
  for (const pause of LOOKUP_PAUSES) {
    await setTimeout(pause);
    const ids = (await subjectsUsing(ledgerTable(invocation), secret)).flatMap((each) =>
      'credential' in each ? each.credential : [],
    );
    // If several credentials use the secret, choose the one that has a scheduler. The others may only follow it.
    for (const id of ids) if (ids.length === 1 || (await ledger.read(id))?.definition?.scheduler) return id;
  }
  // Publish the failure as well. Secrets Manager shows the error only to someone who looks, and there is no ledger item
  // that could raise an alarm.
  const event = failureEventOf({ deployment, credential: '' }, notAttached(secret), Date.now());
  observeEvent(event);
  await publisher.publish(event);
  throw notAttached(secret);
}

function notAttached(secret: string): KeyturnError {
  return new KeyturnError(
    'credential-unknown',
    `Secret ${secret} is not attached to this rotator. Deploy an AttachedRotation for it, which pins its host and user. ${LOST_ITEM_REMEDY}`,
  );
}
