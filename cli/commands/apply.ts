import { deliveredCopies, hasDrift, isPaused, type Snapshot } from '../../shared/core/index.js';
import type { Backend } from '../backend.js';
import { EXIT, UsageError, worstOf } from '../exit.js';
import type { Context } from '../context.js';
import { describePlan } from '../plan.js';
import { valueOf } from '../read-value.js';
import type { ApplyOptions } from './apply-options.js';
import { applyMemberships } from './memberships.js';
import { applyRemoved } from './removed.js';

export async function apply(context: Context, options: ApplyOptions): Promise<number> {
  if (context.backend.kind !== 'local')
    throw new UsageError('apply is for a config with "store:". A stack is applied by "cdk deploy".');
  const act = options.dryRun ? showPlan : applyOne;
  return worstOf([
    await context.forEachAtOnce(await context.select('all'), (own, id) => act(own, id, options)),
    await applyRemoved(context, options),
    await applyMemberships(context, options),
  ]);
}

async function applyOne(context: Context, id: string, { strict }: ApplyOptions, isRepeat = false): Promise<number> {
  const answer = await context.submit(id, { kind: 'apply', checksNow: strict && !isRepeat });
  const written = context.backend.files?.takeWritten(id) ?? [];
  for (const file of written) context.output.say(`${id}: wrote ${file}`);
  const status = context.report(id, answer);
  if (status !== EXIT.done) return status;
  const conditions = await context.conditions(id);
  // A reload runs after its job, so the retirement that waited for it needs another.
  if (answer.hasReloaded && !isRepeat && conditions.some(({ name }) => name === 'overdue'))
    return applyOne(context, id, { strict }, true);
  const isDrift = conditions.some(({ name }) => name === 'drift');
  for (const { name, text } of conditions)
    context.output.say(`${id}: ${name === 'drift' ? 'drift, not repaired: ' : ''}${text}`);
  if (answer.events.length + written.length + conditions.length === 0) context.output.say(`${id}: up to date`);
  return strict && isDrift ? EXIT.found : EXIT.done;
}

async function showPlan({ backend, output }: Context, id: string, { strict }: ApplyOptions): Promise<number> {
  const entry = await backend.entry(id);
  const plan = describePlan(entry, (await backend.read(id))?.id).concat(await planForFiles(backend, id, entry));
  const isDrift = hasDrift(entry.state);
  output.result(`${id}: ${plan.join('; ') || `nothing to do${isDrift ? ', and drift is left' : ''}`}`, {
    credential: id,
    plan,
  });
  return plan.length > 0 || (strict && isDrift) ? EXIT.found : EXIT.done;
}

/** The files that were delivered, and that have since been edited or deleted, or have a new template. */
async function planForFiles(backend: Backend, id: string, entry: Snapshot): Promise<string[]> {
  const { state, now, isAdopted } = entry;
  const { versionId } = state.current.verified ?? {};
  const files = deliveredCopies(entry).flatMap(({ consumer }) => (consumer.kind === 'file' ? consumer : []));
  if (files.length === 0 || versionId === undefined || !isAdopted || hasDrift(state) || isPaused(state, now)) return [];
  const value = valueOf(backend, id, entry, (await backend.read(id, { id: versionId }))?.text);
  const plan: string[] = [];
  for (const each of files)
    if (await backend.files?.isOutdated(each, value))
      plan.push(`write ${each.file}${each.reload ? ' and run its reload' : ''}`);
  return plan;
}
