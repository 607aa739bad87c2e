/**
 * The state as it is stored: one flat JSON object, in format 1. Released versions read and write these names, so they
 * never change. `encodeState(decodeState(x))` equals `x`, keys that this release does not know included.
 */
import type { Adoption, Change, OpenChange, Place, State } from './state.js';

type Json = Readonly<Record<string, unknown>>;
type Slices = Pick<State, keyof typeof NAMES>;

/** By slice, the stored name of each field whose value is stored as it is. The other fields are converted below. */
const NAMES = {
  adoption: { server: 'server', providerWait: 'settling', attached: 'pinned', claims: 'claims' },
  current: {
    verified: 'verified',
    earlierVersions: 'formerVersions',
    sequence: 'sequence',
    changedAt: 'changedAt',
    passwordAge: 'passwordAge',
  },
  requests: {
    waiting: 'requests',
    answered: 'finished',
    schedule: 'schedule',
    overdueSince: 'overdueSince',
    deferral: 'deferral',
    appliedTrigger: 'trigger',
  },
  change: { delegated: 'delegated', stagedAt: 'stagedAt' },
  cleanup: {
    grace: 'grace',
    formerGrace: 'formerGrace',
    alternates: 'alternates',
    heldUntil: 'heldUntil',
    retired: 'retired',
    rollouts: 'rollouts',
    oldSessions: 'oldSessions',
    nodesInDoubt: 'nodesInDoubt',
    mustEndSessions: 'endsSessions',
  },
  checks: {
    loginAt: 'checkAt',
    compareAt: 'compareAt',
    auditAt: 'auditAt',
    drift: 'drift',
    revived: 'revived',
    selfCausedUntil: 'doubtUntil',
    repairedAt: 'repairedAt',
  },
  storeRotation: { running: 'steps', inheritedVersion: 'released', functionArn: 'rotationFunction' },
  journal: { outbox: 'owed', lastChange: 'lastChange', answers: 'answers', history: 'history' },
  pause: { until: 'pausedUntil' },
} satisfies { [Slice in keyof State]?: Record<Exclude<keyof State[Slice], keyof Converted>, string> };

/** `NAMES` as one list. Every save goes through it several times. */
const FIELDS = Object.entries(NAMES).flatMap(([slice, names]) =>
  Object.entries(names).map(([field, name]) => ({ slice: slice as keyof Slices, field, name })),
);

/** The fields that have another shape in memory. */
interface Converted {
  proof: Adoption['proof'];
  open: OpenChange;
  abandoned: OpenChange;
  unused: Change['unused'];
  unconfirmed: Change['unconfirmed'];
}

type Stored = Json &
  Pick<State, 'deploy' | 'lockout' | 'failures'> & {
    /** An empty fingerprint stands for a database that was replaced. */
    readonly adopted?: Place & { readonly fingerprint: string };
    readonly flight?: StoredChange;
    readonly abandoned?: StoredChange;
    readonly spare?: { readonly versionId: string; readonly purpose: string; readonly way?: string };
    readonly unconfirmed?: Change['unconfirmed'];
  };

type StoredChange = Omit<OpenChange, 'kind' | 'reuseKey' | 'effectiveBy' | 'bypassed'> & {
  readonly purpose: string;
  readonly lagsUntil?: number;
  readonly passed?: StoredChange;
  readonly way?: string;
  readonly kept?: string;
  readonly alternates?: boolean;
  readonly isCopy?: boolean;
  readonly picks?: { readonly refused: number };
};

/** The stored state of a credential that no job has worked on. */
export function emptyStoredState(): Json {
  return {
    claims: [],
    formerVersions: [],
    sequence: 0,
    rollouts: {},
    requests: [],
    finished: {},
    stagedAt: [],
    repairedAt: [],
    failures: {},
    owed: [],
    answers: [],
    history: [],
  };
}

export function decodeState(json: Json): State {
  const stored = { ...emptyStoredState(), ...json } as Stored;
  const { deploy, lockout, failures, adopted, flight, abandoned, spare, unconfirmed = [] } = stored;
  const slices = slicesOf(stored);
  return {
    ...slices,
    ...{ stored, deploy, lockout, failures },
    adoption: { ...slices.adoption, proof: decodeProof(adopted) },
    change: {
      ...slices.change,
      open: flight && decodeChange(flight),
      abandoned: abandoned && decodeChange(abandoned),
      unused: spare && decodeUnused(spare),
      unconfirmed,
    },
  };
}

export function encodeState(state: State): Json {
  const { stored, deploy, lockout, failures, adoption, change } = state;
  const json: Record<string, unknown> = { ...stored };
  for (const { slice, field, name } of FIELDS) json[name] = (state[slice] as Json)[field];
  const converted: Stored = {
    ...{ deploy, lockout, failures },
    adopted: encodeProof(adoption.proof),
    flight: change.open && encodeChange(change.open),
    abandoned: change.abandoned && encodeChange(change.abandoned),
    spare: change.unused && encodeUnused(change.unused),
    unconfirmed: change.unconfirmed.length > 0 ? change.unconfirmed : undefined,
  };
  for (const [name, value] of Object.entries(converted)) json[name] = value;
  return json;
}

function slicesOf(stored: Stored): Slices {
  const slices: Partial<Record<keyof Slices, Record<string, unknown>>> = {};
  for (const { slice, field, name } of FIELDS) (slices[slice] ??= {})[field] = stored[name];
  return slices as Slices;
}

function decodeProof(adopted: Stored['adopted']): Adoption['proof'] {
  if (!adopted) return { kind: 'none' };
  const { fingerprint, ...place } = adopted;
  return fingerprint === '' ? { kind: 'database-replaced', ...place } : { kind: 'proved', fingerprint, ...place };
}

function encodeProof(proof: Adoption['proof']): Stored['adopted'] {
  if (proof.kind === 'none') return undefined;
  const { kind, ...place } = proof;
  return { ...place, fingerprint: kind === 'proved' ? proof.fingerprint : '' };
}

function decodeChange(stored: StoredChange): OpenChange {
  const { purpose, lagsUntil, passed, way, kept, alternates, isCopy, picks, ...rest } = stored;
  const common = { ...rest, reuseKey: purpose, effectiveBy: lagsUntil, bypassed: passed && decodeChange(passed) };
  if (isCopy) return { ...common, kind: 'copy' };
  if (picks) return { ...common, kind: 'generated', refused: picks.refused };
  const until = alternates ? 'next-rotation' : 'grace-ends';
  return {
    ...common,
    kind: 'set',
    authVersion: way,
    keep: kept === undefined ? undefined : { versionId: kept, until },
  };
}

function encodeChange(change: OpenChange): StoredChange {
  const all: OpenChange & Partial<Omit<Extract<OpenChange, { kind: 'set' }>, 'kind'>> & { refused?: number } = change;
  const { kind, reuseKey, effectiveBy, bypassed, authVersion, keep, refused, ...rest } = all;
  return {
    ...rest,
    purpose: reuseKey,
    lagsUntil: effectiveBy,
    passed: bypassed && encodeChange(bypassed),
    way: authVersion,
    kept: keep?.versionId,
    alternates: keep?.until === 'next-rotation' || undefined,
    isCopy: kind === 'copy' || undefined,
    picks: refused === undefined ? undefined : { refused },
  };
}

function decodeUnused({ purpose, way, ...rest }: NonNullable<Stored['spare']>): Change['unused'] {
  return { ...rest, reuseKey: purpose, authVersion: way };
}

function encodeUnused({ reuseKey, authVersion, ...rest }: NonNullable<Change['unused']>): Stored['spare'] {
  return { ...rest, purpose: reuseKey, way: authVersion };
}
