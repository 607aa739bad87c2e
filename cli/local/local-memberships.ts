/** Runs membership jobs in this process. It acts only on memberships that this config declares, or once declared. */
import { randomUUID } from 'node:crypto';
import { digest } from '../../shared/job/digest.js';
import type { Publisher } from '../../shared/job/ports.js';
import type { SecretStore } from '../../shared/core/index.js';
import { diagnoseMembership } from '../../shared/memberships/diagnose.js';
import type { GroupMember, MembershipPorts } from '../../shared/memberships/ports.js';
import { reconcileMembership } from '../../shared/memberships/reconcile.js';
import { forgetAdded, pause } from '../../shared/memberships/record.js';
import { emptyMembershipState, isClear, membershipId, type MembershipState } from '../../shared/memberships/state.js';
import { systemClock, systemRandom } from '../../shared/job/system.js';
import type { Config } from '../../shared/schema/config.js';
import { DAY } from '../../shared/schema/duration.js';
import { KeyturnError } from '../../shared/schema/errors.js';
import type { MembershipCommand } from '../../shared/schema/job.js';
import { groupOf, placeOf, type Membership } from '../../shared/schema/membership.js';
import { groupMemberFor } from '../../shared/targets/group-members.js';
import type { Memberships } from '../backend.js';
import { isSameConfig } from './config-name.js';
import type { Documents, Writer } from './documents.js';
import { membershipsOf, placeFor } from './membership-definitions.js';
import { MEMBERSHIPS_KEY, parseMemberships, printMemberships, type MembershipItem } from './memberships-document.js';

/** Stored in place of the digest of an owner's definition, and equal to none. */
const WITHDRAWN = 'withdrawn';

export interface LocalMembershipsOptions {
  readonly config: Config;
  readonly documents: Documents;
  /** What this config file is called in the document. */
  readonly owner: string;
  readonly publisher: Publisher;
  readonly adminOf: (membership: Membership) => Pick<SecretStore, 'read'>;
  readonly exclusively: Documents['exclusively'];
}

export function localMemberships(options: LocalMembershipsOptions): Memberships {
  return {
    ...membershipsFor(options, { isWithdrawal: false }),
    undeclared: () => membershipsFor(options, { isWithdrawal: true }),
  };
}

function membershipsFor(options: LocalMembershipsOptions, { isWithdrawal }: { isWithdrawal: boolean }): Memberships {
  const { config, documents, owner } = options;
  const declared = isWithdrawal ? new Map<string, Membership>() : membershipsOf(config);
  const groupMemberOf = (membership: Membership) => groupMemberFor(membership, options.adminOf(membership), new Map());

  /** Wherever the document knows this config by an earlier name, it gets the present one. */
  async function open() {
    const document = parseMemberships(await documents.get(MEMBERSHIPS_KEY), documents.describe(MEMBERSHIPS_KEY));
    for (const item of Object.values(document.memberships)) {
      const renamed = Object.entries(item.owners).map(
        ([name, what]) => [isSameConfig(name, owner) ? owner : name, what] as const,
      );
      item.owners = Object.fromEntries(renamed);
    }
    return document;
  }

  async function carryOut(id: string, command: MembershipCommand, writer: Writer) {
    const document = await open();
    let written = printMemberships(document);
    const write = async () => {
      const text = printMemberships(document);
      if (text !== written) await writer.put(text).then(() => (written = text));
    };
    const definition = declared.get(id);
    const item = (document.memberships[id] ??= { revision: 0, owners: {}, state: emptyMembershipState() });
    const { state } = item;

    // A pause can be ended whatever the config declares now, since it would otherwise hold up a withdrawal.
    if (command.kind === 'pause' && command.milliseconds === 0 && !isApplied(item, owner, definition)) {
      if (!isPaused(state)) return { commandId: '' };
      pause(state, Date.now());
      return write().then(() => ({ commandId: '' }));
    }
    if (!definition && Object.keys(item.owners).some((other) => other !== owner)) {
      delete item.owners[owner];
      return write().then(() => ({ commandId: '', standing: 'kept' as const }));
    }
    if (isWithdrawal && isPaused(state) && !isClear(state)) return { commandId: '' };
    // The file may still declare it. If the item outlasts this job, it must not count as applied.
    if (isWithdrawal && owner in item.owners) item.owners[owner] = WITHDRAWN;
    // The membership is still declared, under its server's new address. Forget what was added, so it is not revoked.
    const moved = !definition && state.last && placeFor(config, state.last);
    if (moved && declared.has(membershipId(moved))) forgetAdded(state);
    // Only `apply` accepts a new or changed declaration, so that `check` and `pause` never add a new membership.
    if (command.kind !== 'apply' && !isApplied(item, owner, definition)) return { commandId: '' };
    if (command.kind === 'apply' && !isApplied(item, owner, definition)) item.revision++;
    if (definition) item.owners[owner] = digest(definition);

    const ports: MembershipPorts = {
      ...{ deployment: 'local', publisher: options.publisher, clock: systemClock, random: systemRandom },
      ledger: {
        read: () => Promise.resolve(undefined),
        acquire: () => Promise.resolve({ kind: 'held', entry: { definition, revision: item.revision, state } }),
        save() {
          item.state = { ...state, answers: [] };
          if (!definition && isClear(state) && state.owed.length === 0) delete document.memberships[id];
          return write();
        },
      },
      // Always connect to the server that the config names, never to an address that only the document remembers.
      async groupMember(remembered) {
        const membership = definition ?? placeFor(config, remembered);
        if (!membership) throw new KeyturnError('definition-invalid', 'The config no longer has its server.');
        const groupMember = await groupMemberOf(membership);
        if (isWithdrawal && placeOf(membership) !== placeOf(remembered)) {
          await requireOwnMark(groupMember, state, remembered, membership).catch(async (error: unknown) => {
            await groupMember.close();
            throw error;
          });
        }
        return groupMember;
      },
    };
    const job = { cause: 'command', membership: id, command: { ...command, id: randomUUID() } } as const;
    await reconcileMembership(job, ports, Date.now() + DAY);
    return state.answers.at(-1) ?? { commandId: job.command.id };
  }

  return {
    async list() {
      const { memberships } = await open();
      const withdrawn = Object.entries(memberships).filter(([id, { owners }]) => owner in owners && !declared.has(id));
      // Declared ones come first, so that a membership that moves to another declaration is never missing in between.
      return [...declared.keys(), ...withdrawn.map(([id]) => id)].map((id) => {
        const [definition, item] = [declared.get(id), memberships[id]];
        const state = item?.state ?? emptyMembershipState();
        const membership = definition ?? state.last ?? { member: id, group: 'a role that was never granted' };
        const isStranded = !definition && !isClear(state) && state.last !== undefined && !placeFor(config, state.last);
        const stage = !definition ? 'withdrawn' : item && isApplied(item, owner, definition) ? 'applied' : 'pending';
        return {
          id,
          member: membership.member,
          group: groupOf(membership),
          access: definition && 'schema' in definition ? definition : undefined,
          stage: isStranded ? 'stranded' : stage,
          state,
          otherOwners: Object.keys(item?.owners ?? {}).filter((other) => other !== owner),
        };
      });
    },
    async submit(id, command) {
      if (command.kind !== 'doctor')
        return options.exclusively(MEMBERSHIPS_KEY, (writer) => carryOut(id, command, writer));
      const [definition, item] = [declared.get(id), (await open()).memberships[id]];
      const wasApplied = item !== undefined && isApplied(item, owner, definition);
      return {
        commandId: '',
        finding: definition && (await diagnoseMembership(groupMemberOf, definition, wasApplied)),
      };
    },
  };
}

/**
 * Throws unless the server at the config's new address is the one that the membership was added on. On another server,
 * the user may have had the role all along.
 */
async function requireOwnMark(server: GroupMember, { markId }: MembershipState, was: Membership, is: Membership) {
  if ((await server.marks?.list())?.some(({ id }) => id === markId)) return;
  throw new KeyturnError(
    'definition-invalid',
    `It was added at ${placeOf(was)}, and Keyturn cannot tell that ${placeOf(is)} is the same server, so it revoked ` +
      'nothing. Put the earlier address back in the config, and withdraw again.',
  );
}

function isPaused({ pausedUntil = 0 }: MembershipState): boolean {
  return pausedUntil > Date.now();
}

function isApplied({ owners, state }: MembershipItem, owner: string, definition: Membership | undefined): boolean {
  return definition !== undefined && owners[owner] === digest(definition) && state.deploy?.status === 'done';
}
