/** The worker's SQS client. It is loaded on demand, because most batches have no message to deliver again. */
import { SQSClient } from '@aws-sdk/client-sqs';
import type { SQSRecord } from 'aws-lambda';
import { CLIENT_CONFIG } from '../../shared/aws/call.js';
import { environment, type Invocation } from '../../shared/aws/lambda.js';
import { Queue } from '../../shared/aws/queue.js';

const sqs = new SQSClient(CLIENT_CONFIG);

export function comeAgain(record: SQSRecord, seconds: number, { abortSignal }: Invocation): Promise<void> {
  const resets = environment('resetQueueUrl');
  const isFromResets = resets.endsWith(`/${record.eventSourceARN.split(':').at(-1)}`);
  const queue = new Queue(sqs, isFromResets ? resets : environment('jobQueueUrl'), { abortSignal });
  return queue.comeAgain(record.receiptHandle, seconds);
}
