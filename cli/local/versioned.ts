import type * as z from 'zod';
import { KeyturnError } from '../../shared/schema/errors.js';
import { describeIssues } from '../../shared/schema/fields.js';

/** Reads one of the store's documents. A damaged or newer one is an error, whose message never quotes it. */
export function parseVersioned<Parsed>(
  text: string,
  schema: z.ZodType<Parsed>,
  { format: known, place, remedy }: { format: number; place: string; remedy: string },
): Parsed {
  let json: unknown;
  try {
    json = JSON.parse(text.replace(/^\uFEFF/, ''));
  } catch {
    throw damaged('it is not JSON', { place, remedy });
  }
  const { format } = (json ?? {}) as { format?: unknown };
  if (typeof format === 'number' && format > known) {
    throw new KeyturnError(
      'format-unknown',
      `${place} has the newer format ${format}, and this release reads ${known}. It was left untouched. Upgrade keyturn.`,
    );
  }
  const result = schema.safeParse(json);
  if (result.error) throw damaged(describeIssues(result.error), { place, remedy });
  return result.data;
}

export function damaged(why: string, { place, remedy }: { place: string; remedy: string }): KeyturnError {
  return new KeyturnError('store-failed', `${place} is damaged: ${why}. It was left untouched. ${remedy}`);
}
