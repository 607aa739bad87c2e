/** `check` and `wait`. */
import { setTimeout } from 'node:timers/promises';
import { isChanging } from '../../shared/core/index.js';
import { SECOND } from '../../shared/schema/duration.js';
import { FAILURES, KeyturnError } from '../../shared/schema/errors.js';
import { EXIT, worstOf } from '../exit.js';
import type { Context } from '../context.js';
import { driftOf } from '../health.js';
import { span } from '../output.js';
import { checkMemberships } from './memberships.js';

const NOT_APPLIED =
  'it has not been applied as it is declared now. Run "keyturn apply", or "keyturn import" to keep its password.';

export async function check(
  context: Context,
  names: string[],
  { repair = false }: { repair?: boolean },
): Promise<number> {
  const selection = names.length > 0 ? names : 'all';
  const exit = await context.forEachAtOnce(await context.select(selection), async (context, id) => {
    const { output, backend } = context;
    const answer = await context.submit(id, { kind: 'check', repair });
    // A broken admin (the `audit` lane) is not drift. It is printed below as a warning, with any other problems.
    const failures = answer.failures.filter(({ lane }) => lane !== 'audit');
    const status = context.report(id, { failures });
    if (answer.health === 'drift' && !failures.some(({ lane }) => lane === 'check')) {
      output.say(`${id}: drift, not repaired: ${driftOf((await backend.entry(id)).state)}`);
      return EXIT.found;
    }
    if (status !== EXIT.done) return status;
    if (answer.health !== 'works' || failures.length > 0) {
      throw new Error(
        backend.kind === 'local' ? NOT_APPLIED : `it is being changed just now. Run "keyturn wait ${id}".`,
      );
    }
    const problems = (await context.conditions(id)).filter(({ isUnhealthy }) => isUnhealthy);
    output.say(
      `${id}: ${problems.length > 0 ? 'the stored password works, but something else needs attention' : 'ok'}`,
    );
    for (const { text } of problems) output.warn(`warning: ${id}: ${text}`);
    return EXIT.done;
  });
  return worstOf([exit, await checkMemberships(context, selection, repair)]);
}

export async function wait(context: Context, name: string, { timeout }: { timeout: number }): Promise<number> {
  const { output, backend } = context;
  const end = Date.now() + timeout;
  let reason = 'it is settling';
  async function until(id: string): Promise<number> {
    for (
      let pause = SECOND;
      Date.now() < end;
      await setTimeout(Math.min((pause *= 1.3), 15 * SECOND, Math.max(0, end - Date.now())))
    ) {
      const { state } = await backend.entry(id);
      const { change } = state.failures;
      reason = change?.message ?? reason;
      if (backend.kind === 'deployed' && isChanging(state)) continue;
      const { health, failures } = await backend.submit(id, { kind: 'check', repair: false });
      await backend.reload?.(id, { waits: true });
      await backend.deliver(id, { waits: true });
      const [failure = health === 'not-adopted' ? change : undefined] = failures.filter(
        ({ lane }) => lane !== 'publish' && lane !== 'audit',
      );
      if (health === 'works' && !failure) {
        const { verified } = (await backend.entry(id)).state.current;
        output.result(verified?.versionId ?? '', {
          credential: id,
          secretArn: verified?.secret,
          versionId: verified?.versionId,
        });
        return EXIT.done;
      }
      if (failure && FAILURES[failure.code] === 'never') throw new KeyturnError(failure.code, failure.message);
      if (health === 'not-adopted' && backend.kind === 'local') throw new Error(NOT_APPLIED);
      if (
        health === 'drift' &&
        (backend.kind === 'local' || (await backend.entry(id)).definition?.onDrift !== 'repair')
      ) {
        throw new Error(driftOf((await backend.entry(id)).state));
      }
      reason = failure?.message ?? reason;
    }
    throw new Error(`it has not settled within ${span(timeout)}: ${reason}`);
  }
  return context.forEach(await context.select([name]), (id) =>
    output.progress(() => `Waiting for ${id}: ${reason}`, until(id)),
  );
}
