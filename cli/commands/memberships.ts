/** What `apply`, `check`, `doctor`, `pause`, `resume` and `status` do about memberships. */
import { isAdopted } from '../../shared/core/index.js';
import { KeyturnError } from '../../shared/schema/errors.js';
import type { Finding } from '../../shared/schema/finding.js';
import { ACCESS_ID_PREFIX, isClear, type MembershipStatus } from '../../shared/memberships/state.js';
import type { MembershipCommand } from '../../shared/schema/job.js';
import { labelOf, placeOf, type Membership } from '../../shared/schema/membership.js';
import type { ListedMembership } from '../backend.js';
import { EXIT } from '../exit.js';
import type { Context } from '../context.js';
import { time } from '../output.js';
import type { ApplyOptions } from './apply-options.js';

const WORDS: Record<MembershipStatus, string> = {
  added: 'added',
  present: 'ok',
  missing: 'missing. Run "keyturn check --repair".',
  removed: 'removed',
  kept: 'no longer declared here; nothing was revoked, since Keyturn did not add it or another config still declares it',
};
const STRANDED =
  'no longer declared, and not revoked, since the config no longer has its server. Put that back for one "keyturn apply".';
export const STILL_OWNS = 'the user keeps every right to what it owns, since Keyturn reassigns no schema and no table';

/** The memberships whose user or database is among `names`, by the label that is printed for each. */
async function select({ backend }: Context, names: string[] | 'all'): Promise<Map<string, ListedMembership>> {
  const isNamed = ({ member }: ListedMembership) =>
    names === 'all' || names.some((name) => member === name || member.startsWith(`${name}/`));
  return byLabel((await backend.memberships.list()).filter(isNamed));
}

export function byLabel(listed: ListedMembership[]): Map<string, ListedMembership> {
  const found = new Map<string, ListedMembership>();
  for (const each of listed)
    found.set(found.has(labelOf(each)) ? `${labelOf(each)} (${each.id})` : labelOf(each), each);
  return found;
}

async function forEach(
  context: Context,
  names: string[] | 'all',
  work: (label: string, membership: ListedMembership) => Promise<number>,
): Promise<number> {
  return context.forEach(['memberships'], async () => {
    const selected = await select(context, names);
    return context.forEach([...selected.keys()], (label) => work(label, selected.get(label) as ListedMembership));
  });
}

async function submit({ backend, output }: Context, label: string, id: string, command: MembershipCommand) {
  const { standing: status, failure } = await output.progress(
    () => `Working on ${label}`,
    backend.memberships.submit(id, command),
  );
  if (failure) throw new KeyturnError(failure.code, failure.message);
  if (status) output.say(`${label}: ${WORDS[status]}`);
  return status;
}

export function applyMemberships(context: Context, { dryRun, strict }: ApplyOptions): Promise<number> {
  const { output } = context;
  /** The users whose new access is not in place. The list has every declared access before any that is withdrawn. */
  const lacking = new Set<string>();
  return forEach(context, 'all', async (label, listed) => {
    const { id, member, stage, state, access } = listed;
    if (stage === 'stranded') {
      output.warn(`warning: ${label}: ${STRANDED}`);
      return strict ? EXIT.found : EXIT.done;
    }
    if (dryRun) return showPlan(context, label, listed);
    if (stage === 'withdrawn' && id.startsWith(ACCESS_ID_PREFIX) && lacking.has(member) && !isClear(state)) {
      output.say(`${label}: no longer declared, and not revoked yet, since the user's new access has failed`);
      return EXIT.done;
    }
    // A user that could not be adopted may be someone else's. Its own failure has been reported.
    if (access && stage === 'pending' && !(await isManaged(context, access.member))) {
      output.say(`${label}: waits until the user has been applied`);
      return EXIT.done;
    }
    const status = await submit(context, label, id, { kind: 'apply' }).catch((error: unknown) => {
      if (access && stage === 'pending') lacking.add(member);
      throw error;
    });
    if (status) {
      if (ownsOnPostgres(state.last) && access?.level !== 'owner') output.say(`${label}: ${STILL_OWNS}`);
      return EXIT.done;
    }
    output.say(`${label}: paused until ${time(state.pausedUntil ?? 0)}`);
    return strict && state.standing === 'missing' ? EXIT.found : EXIT.done;
  });
}

function showPlan({ output }: Context, label: string, { stage, state }: ListedMembership): number {
  const isDue = stage === 'pending' || state.failure !== undefined || state.standing === 'missing';
  const removal = isClear(state) ? 'forget it' : 'revoke what was added';
  const plan = stage === 'withdrawn' ? [removal] : isDue ? ['add it unless it is there'] : [];
  output.result(`${label}: ${plan.join('') || 'nothing to do'}`, { membership: label, plan });
  return plan.length > 0 ? EXIT.found : EXIT.done;
}

async function isManaged({ backend }: Context, credential: string): Promise<boolean> {
  const { definition, state } = await backend.entry(credential);
  return definition !== undefined && isAdopted(definition, state);
}

export function ownsOnPostgres(last: Membership | undefined): boolean {
  return last !== undefined && 'schema' in last && last.level === 'owner' && last.database.engine === 'postgres';
}

export function checkMemberships(context: Context, names: string[] | 'all', repair: boolean): Promise<number> {
  return forEach(context, names, async (label, { id, stage }) => {
    if (stage === 'withdrawn' || stage === 'stranded') return EXIT.done;
    const status = await submit(context, label, id, { kind: 'check', repair });
    if (!status) throw new Error('it has not been applied as it is declared now. Run "keyturn apply".');
    return status === 'missing' ? EXIT.found : EXIT.done;
  });
}

export async function diagnoseMemberships(context: Context, names: string[] | 'all') {
  const rows: (Finding & { credential: string; membership: string })[] = [];
  const exit = await forEach(context, names, async (membership, listed) => {
    const finding = await context.output.progress(() => `Examining ${membership}`, findingOf(context, listed));
    rows.push({ credential: listed.member, membership, ...finding });
    return finding.result === 'failed' ? EXIT.failed : EXIT.done;
  });
  return { rows, exit };
}

async function findingOf({ backend }: Context, listed: ListedMembership): Promise<Finding> {
  const { id, member, stage, state } = listed;
  const check = id.startsWith(ACCESS_ID_PREFIX) ? 'access' : 'membership';
  if (stage === 'stranded') return { check, result: 'warning', detail: STRANDED };
  const { finding } = await backend.memberships.submit(id, { kind: 'doctor' });
  if (!finding) return { check, result: 'warning', detail: state.failure?.message ?? 'it is still to be taken away' };
  if (finding.code === 'user-missing' && (await backend.credentials()).includes(member)) {
    const { definition, state: own } = await backend.entry(member);
    if (definition?.create && !isAdopted(definition, own))
      return { check, result: 'skipped', detail: 'the user is still to be created' };
  }
  if (finding.code === 'schema-missing' && (await backend.memberships.list()).some((other) => creates(other, listed)))
    return { check, result: 'skipped', detail: 'its owner is still to create it' };
  return { check, result: finding.result, detail: finding.detail };
}

/** Whether `owner` is declared as the owner of the schema that `user` needs. */
function creates({ access: owner }: ListedMembership, { access: user }: ListedMembership): boolean {
  if (owner?.level !== 'owner' || owner.schema !== user?.schema) return false;
  return placeOf(owner) === placeOf(user) && owner.database.dbname === user.database.dbname;
}

/** Pauses the named memberships. A length of 0 ends a pause. */
export function pauseMemberships(context: Context, names: string[] | 'all', milliseconds: number): Promise<number> {
  return forEach(context, names, async (label, { id, stage, state }) => {
    const endsPause = milliseconds === 0 && (state.pausedUntil ?? 0) > Date.now();
    if (stage !== 'applied' && !endsPause) return EXIT.done;
    await submit(context, label, id, { kind: 'pause', milliseconds });
    context.output.say(
      `${label}: ${milliseconds > 0 ? `paused until ${time(Date.now() + milliseconds)}` : 'not paused'}`,
    );
    return EXIT.done;
  });
}

export async function membershipStatus(context: Context) {
  const rows: {
    membership: string;
    health: string;

    lastError: { code: string; message: string } | null;
  }[] = [];
  const exit = await forEach(context, 'all', (membership, { stage, state: { failure, standing, pausedUntil = 0 } }) => {
    const conditions = {
      failing: failure,
      [stage]: stage !== 'applied',
      missing: standing === 'missing',
      paused: pausedUntil > Date.now(),
    };
    const health = Object.entries(conditions).find(([, holds]) => holds)?.[0] ?? 'ok';
    const lastError = failure ? { code: failure.code, message: failure.message } : null;
    rows.push({ membership, health, lastError });
    return Promise.resolve(EXIT.done);
  });
  return { rows, exit };
}
