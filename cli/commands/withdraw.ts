/** Takes back the memberships and the access that this config added. It touches no user and no credential. */
import { isClear } from '../../shared/memberships/state.js';
import { KeyturnError } from '../../shared/schema/errors.js';
import { labelOf } from '../../shared/schema/membership.js';
import type { ListedMembership, Memberships } from '../backend.js';
import type { Context } from '../context.js';
import { EXIT, UsageError } from '../exit.js';
import { time } from '../output.js';
import { byLabel, ownsOnPostgres, STILL_OWNS } from './memberships.js';

const STRANDED = 'not revoked, since the config no longer has its server and admin. Put them back, and withdraw again.';
const KEPT = 'left in place, since Keyturn did not add it or another config still declares it';

export async function withdraw(context: Context, { dryRun = false }: { dryRun?: boolean }): Promise<number> {
  const { backend, output } = context;
  const undeclared = backend.memberships.undeclared?.();
  if (!undeclared) {
    throw new UsageError(
      'withdraw is for a config with "store:". A stack takes a membership back when you remove it and deploy, ' +
        'or destroy the stack.',
    );
  }
  const added = byLabel(await undeclared.list());
  await warnOfOtherOwners(context, [...added.values()]);
  if (added.size === 0) output.say('Nothing to take back: the store records no membership or access for this config.');
  return context.forEach([...added.keys()], async (label) => {
    const listed = added.get(label) as ListedMembership;
    return dryRun ? showPlan(context, label, listed) : takeBack(context, undeclared, label, listed);
  });
}

async function takeBack({ output }: Context, undeclared: Memberships, label: string, listed: ListedMembership) {
  if (listed.stage === 'stranded' && !isShared(listed)) throw new Error(STRANDED);
  const work = undeclared.submit(listed.id, { kind: 'apply' });
  const { standing, failure } = await output.progress(() => `Working on ${label}`, work);
  if (failure) throw new KeyturnError(failure.code, failure.message);
  if (!standing) throw new Error(paused(listed));
  output.result(`${label}: ${standing === 'kept' ? KEPT : standing}`, { membership: label, result: standing });
  if (ownsOnPostgres(listed.state.last)) output.say(`${label}: ${STILL_OWNS}`);
  return EXIT.done;
}

function showPlan({ output }: Context, label: string, listed: ListedMembership): number {
  const { stage, state } = listed;
  const visitsServer = !isShared(listed) && !isClear(state);
  if (visitsServer && stage === 'stranded') throw new Error(STRANDED);
  if (visitsServer && (state.pausedUntil ?? 0) > Date.now()) output.warn(`warning: ${label}: ${paused(listed)}`);
  const step = visitsServer ? 'revoke what was added' : 'forget it';
  output.result(`${label}: ${step}`, { membership: label, plan: [step] });
  return EXIT.found;
}

/** A config is known by its path, so in another checkout it may not recognise what it added itself. */
async function warnOfOtherOwners({ backend, output }: Context, added: ListedMembership[]): Promise<void> {
  for (const declared of await backend.memberships.list()) {
    if (!isShared(declared) || added.some(({ id }) => id === declared.id)) continue;
    const owners = declared.otherOwners?.map((owner) => JSON.stringify(owner)).join(' and ');
    output.warn(
      `warning: ${labelOf(declared)}: left in place, since the store records it for the config ${owners}. ` +
        'If that is this file under an earlier path, set store.owner to that name, and withdraw again.',
    );
  }
}

function isShared({ otherOwners = [] }: ListedMembership): boolean {
  return otherOwners.length > 0;
}

function paused({ state: { pausedUntil } }: ListedMembership): string {
  const until = pausedUntil === undefined ? '' : ` until ${time(pausedUntil)}`;
  return `paused${until}, so it is not revoked. Run "keyturn resume" first.`;
}
