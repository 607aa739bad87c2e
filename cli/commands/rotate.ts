import { randomUUID } from 'node:crypto';
import { MASTER_KEY } from '../../shared/schema/names.js';
import type { Context } from '../context.js';
import { EXIT, UsageError } from '../exit.js';
import { time } from '../output.js';
import { ask } from './request.js';

export async function rotate(
  context: Context,
  names: string[],
  options: { all?: boolean; requestId?: string; endGrace?: boolean; reason?: string },
): Promise<number> {
  const { all = false, requestId = randomUUID(), endGrace } = options;
  if (all === names.length > 0) throw new UsageError('Name the credentials to rotate, or give --all.');
  if (requestId === '' || requestId.length > 256) throw new UsageError('--request-id must have 1 to 256 characters.');
  return context.forEachAtOnce(await context.select(all ? 'all' : names), async (context, id) => {
    if (
      all &&
      id.endsWith(`/${MASTER_KEY}`) &&
      (await context.backend.entry(id)).definition?.master?.mode === 'follow'
    ) {
      context.output.say(`${id}: left out, since it is only followed`);
      return EXIT.done;
    }
    const { outcome, refusal } = await ask(context, id, {
      kind: 'request',
      action: 'rotate',
      requestId,
      endGrace,
      ...(await context.attribution(options.reason)),
    });
    const status = await outcome(context);
    const { grace } = (await context.backend.entry(id)).state.cleanup;
    if (status === EXIT.done && grace && !refusal) {
      context.output.say(
        `${id}: the old password still works, until ${time(grace.until)}. If it has leaked, run "keyturn reset ${id}".`,
      );
    }
    return status;
  });
}
