import { eventSchema, type KeyturnEvent } from '../shared/schema/events.js';
import { describeIssues } from '../shared/schema/fields.js';

/** Takes an EventBridge event, or its JSON text as SQS and SNS deliver it. Throws if it is not one of Keyturn's. */
export function parseEvent(event: unknown): KeyturnEvent {
  let value = event;
  try {
    if (typeof event === 'string') value = JSON.parse(event);
  } catch {
    throw new TypeError('Not a Keyturn event: the text is not JSON.');
  }
  const parsed = eventSchema.safeParse(value);
  if (!parsed.success) throw new TypeError(`Not a Keyturn event: ${describeIssues(parsed.error)}.`);
  return parsed.data;
}
