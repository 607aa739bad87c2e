/** The files beside this one were written by the release that introduced their format. They must always open: never regenerate them. */
import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { parseDocument, printDocument } from '../../cli/local/document.js';
import { parseMemberships, printMemberships } from '../../cli/local/memberships-document.js';
import { RemovedUsers } from '../../cli/local/removed-users.js';
import { keysIn } from '../../cli/local/stored-keys.js';
import { entryOf } from '../../shared/aws/ledger-item.js';
import { decodeState } from '../../shared/core/index.js';
import { fingerprintOf, requestKey, scheduleKey, triggerOf } from '../../shared/core/state/digests.js';
import { membershipId } from '../../shared/memberships/state.js';
import { encodeState } from '../../shared/core/state/format-1.js';
import { definitionSchema } from '../../shared/schema/definition.js';
import { accessMarksIn, marksIn } from '../../shared/targets/marks.js';
import { commentFor, markerOf } from '../../shared/targets/postgres/aliases.js';
import { roleOf } from '../../shared/targets/postgres/access/levels.js';

const read = (name) => readFileSync(new URL(name, import.meta.url), 'utf8');
const ANSWERED = requestKey({ action: 'rotate', requestId: 'A' });

describe('format 1', () => {
  it('of a store document opens whole, and its digests mean what they meant', () => {
    const text = read('document-1.json');
    const document = parseDocument(text, 'orders/app', 'the fixture');
    expect(JSON.parse(printDocument(document))).toMatchObject(JSON.parse(text));
    expect(JSON.parse(document.versions[document.labels.current]).password).toBe('example-password-2');
    expect(document.state.finished).toHaveProperty([ANSWERED]);
    expect(document.state.trigger).toBe(triggerOf({ rotateWhenChanged: { release: '1' } }));
  });

  it('of the memberships document opens whole, under the same id and with the same mark', async () => {
    const text = read('memberships-1.json');
    const document = parseMemberships(text, 'the fixture');
    expect(JSON.parse(printMemberships(document))).toEqual(JSON.parse(text));
    const [[id, { state }]] = Object.entries(document.memberships);
    expect(membershipId(state.last)).toBe(id);
    const marks = marksIn(
      {
        startingWith: async (prefix) => ['keyturn_3e3b13063af0_41c115_2818'].filter((name) => name.startsWith(prefix)),
      },
      state.last,
    );
    expect(await marks.list()).toEqual([{ id: state.markId, added: '2818' }]);
  });

  it('of access keeps its id, its role and its mark, apart from the memberships that older releases read', async () => {
    const text = read('access-1.json');
    const document = parseMemberships(text, 'the fixture');
    expect(JSON.parse(printMemberships(document))).toEqual(JSON.parse(text));
    const [[id, { state }]] = Object.entries(document.memberships);
    expect(membershipId(state.last)).toBe(id);
    const role = roleOf(state.last, state.last.level);
    expect(state.added).toHaveProperty([role]);
    const onServer = {
      startingWith: async (prefix) => ['keyturn_347366846322_6ae2a5_f585'].filter((name) => name.startsWith(prefix)),
    };
    expect(await accessMarksIn(onServer, state.last, role).list()).toEqual([{ id: state.markId, added: 'f585' }]);
  });

  it('of the list of grace periods opens, and leads to a removed user', async () => {
    const store = {
      ...{ owner: '../keyturn.yaml', definitions: new Map() },
      documents: { get: async () => read('grace-periods-1.json'), describe: String },
      open: async () => ({ state: decodeState({ grace: { until: 1 } }) }),
    };
    expect(await new RemovedUsers(store).list()).toMatchObject([{ id: 'orders/app', until: 1 }]);
  });

  it('of the state is saved again as it was read, with the keys that a later release has added', () => {
    const change = { versionId: 'v3', purpose: 'p', reason: 'reset', requests: [], later: 1 };
    const open = {
      later: { any: 'thing' },
      flight: {
        ...change,
        way: 'v2',
        kept: 'v1',
        alternates: true,
        isUnsent: false,
        passed: { ...change, isCopy: true },
      },
      abandoned: { ...change, picks: { refused: 1 }, lagsUntil: 5 },
      spare: { versionId: 'v0', purpose: 'p', way: 'v1', later: 1 },
      adopted: { fingerprint: '', secret: 's', claims: [], later: 1 },
    };
    const stored = [JSON.parse(read('document-1.json')).state, entryOf(JSON.parse(read('ledger-item-1.json'))).state];
    for (const state of [...stored, { ...stored[0], ...open }])
      expect(encodeState(decodeState(state))).toEqual({ answers: [], ...state });
  });

  it("of a key's document opens", async () => {
    const keys = keysIn({ get: async () => read('key-1.json'), describe: String });
    expect((await keys.read('proxmox')).text).toBe('keyturn@pve!example=not-a-real-token');
  });

  it('of a ledger item opens, still adopted, with its schedule and its grace period', () => {
    const { definition, state } = entryOf(JSON.parse(read('ledger-item-1.json')));
    expect(definitionSchema.parse(definition)).toEqual(definition);
    expect(state).toMatchObject({
      sequence: 2,
      adopted: { fingerprint: fingerprintOf(definition) },
      schedule: { key: scheduleKey(definition, false) },
      grace: { successor: state.verified.versionId },
      finished: { [ANSWERED]: expect.any(Number) },
    });
  });
});

it('knows the logins of overlap by the comment and the role that PostgreSQL servers hold', () => {
  expect(commentFor('app')).toBe('Keyturn logs in to app through this role.');
  expect(markerOf('app')).toBe('keyturn_aliases_0b8c9b5617ae');
});
