/**
 * The function that turns events into queued jobs. It handles the sweep's timer, a moved staging label on a secret, an
 * RDS event and a Rotation Requested event.
 */
import { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { SQSClient } from '@aws-sdk/client-sqs';
import * as z from 'zod';
import { CLIENT_CONFIG } from '../../shared/aws/call.js';
import { clientForBus, EventBridgePublisher } from '../../shared/aws/eventbridge-publisher.js';
import { deployment, environment, lambdaHandler, logger, metrics, observeEvent } from '../../shared/aws/lambda.js';
import { subjectsDue, subjectsUsing } from '../../shared/aws/ledger-index.js';
import type { Table } from '../../shared/aws/ledger-item.js';
import { Queue } from '../../shared/aws/queue.js';
import { failureEventOf } from '../../shared/job/outbox.js';
import { KeyturnError } from '../../shared/schema/errors.js';
import { rotationRequestedSchema } from '../../shared/schema/events.js';
import { credentialId, describeIssues, requestId } from '../../shared/schema/fields.js';
import { isReset, type Message } from '../../shared/schema/job.js';
import { DETAIL_TYPE, LABEL_EVENT, METRIC, RDS_EVENT, SWEEP_INPUT } from '../../shared/schema/names.js';

const tableName = environment('ledgerTable');
const busArn = environment('eventBusArn');
const queueUrl = environment('jobQueueUrl');
const resetQueueUrl = environment('resetQueueUrl');

const dynamoDb = new DynamoDBClient(CLIENT_CONFIG);
const eventBridge = clientForBus(busArn);
const sqs = new SQSClient(CLIENT_CONFIG);

const inboundSchema = z.discriminatedUnion('detail-type', [
  z.object({ 'detail-type': z.literal(SWEEP_INPUT['detail-type']) }),
  z.object({
    'detail-type': z.literal(DETAIL_TYPE.requested),
    id: z.string(),
    account: z.string().catch(''),
    source: z.string().catch(''),
    detail: z.looseObject({}).catch({}),
  }),
  z.object({
    'detail-type': z.literal(LABEL_EVENT.detailType),
    resources: z.tuple([z.string().min(1)], z.string()),
    detail: z.object({ versionId: z.string() }),
  }),
]);

const rdsEventSchema = z.object({
  source: z.literal(RDS_EVENT.source),
  detail: z.object({
    SourceArn: z.string(),
    SourceIdentifier: z.string().min(1),
    EventID: z.string().optional(),
    Message: z.string().optional(),
  }),
});

export const handler = lambdaHandler(async (raw: unknown, { abortSignal }): Promise<void> => {
  const table = { client: dynamoDb, name: tableName, abortSignal };
  const queue = new Queue<Message>(sqs, queueUrl, { abortSignal });
  const fromRds = rdsEventSchema.safeParse(raw);
  if (fromRds.success) return (await import('./rds-event.js')).dispatchRdsEvent(fromRds.data.detail, table, queue);

  const parsed = inboundSchema.safeParse(raw);
  if (!parsed.success) {
    logger.error('Ignored an event that is none of those that the rules send', {
      problem: describeIssues(parsed.error),
    });
    return;
  }
  const jobs = await jobsFor(parsed.data, table);
  await new Queue<Message>(sqs, resetQueueUrl, { abortSignal }).send(jobs.filter(isReset));
  await queue.send(jobs.filter((job) => !isReset(job)));
  if (jobs.length > 0) logger.info('Queued jobs', { for: parsed.data['detail-type'], count: jobs.length });
});

async function jobsFor(event: z.output<typeof inboundSchema>, table: Table): Promise<Message[]> {
  switch (event['detail-type']) {
    case SWEEP_INPUT['detail-type']:
      return sweep(table);
    case LABEL_EVENT.detailType: {
      const subjects = await subjectsUsing(table, event.resources[0], event.detail.versionId);
      return subjects.flatMap((subject) => ('credential' in subject ? { cause: 'label', ...subject } : []));
    }
    case DETAIL_TYPE.requested:
      return request(event, table.abortSignal);
  }
}

async function sweep(table: Table): Promise<Message[]> {
  const now = Date.now();
  const [due, overdue] = await Promise.all([subjectsDue(table, 'wake', now), subjectsDue(table, 'overdue', now)]);
  metrics.addMetric(METRIC.overdue, 'Count', overdue.length);
  if (overdue.length > 0)
    logger.warn('Rotations or retirements are overdue', {
      credentials: overdue.slice(0, 50).flatMap(Object.values<string>),
      count: overdue.length,
    });
  return due.map((subject) => ({ cause: 'sweep', ...subject }));
}

async function request(
  {
    id: eventId,
    account,
    source,
    detail,
  }: { id: string; account: string; source: string; detail: Record<string, unknown> },
  abortSignal?: AbortSignal,
): Promise<Message[]> {
  const parsed = rotationRequestedSchema.safeParse(detail);
  if (parsed.success) {
    const { action = 'rotate', ...rest } = parsed.data;
    const requestedBy = { type: 'event', account, source } as const;
    return [{ ...rest, cause: 'request', action, requestId: rest.requestId ?? eventId, requestedBy }];
  }
  const error = new KeyturnError(
    'request-invalid',
    `The request is not valid: ${describeIssues(parsed.error)}. Send {"credential": "<database key>/<user key>"}, ` +
      'optionally with "requestId" and "action".',
  );
  const about = { deployment, credential: credentialId.catch('').parse(detail.credential) };
  const refusal = failureEventOf(about, error, Date.now(), {
    requestIds: [requestId.catch(eventId).parse(detail.requestId)],
  });
  observeEvent(refusal);
  await new EventBridgePublisher(eventBridge, { busArn, abortSignal }).publish(refusal);
  return [];
}
