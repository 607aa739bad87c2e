/** Every call of every kind of job fails in every way. The calls come from a recorded run, so a new one is covered. */
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { DAY, HOUR, MINUTE } from '../../shared/schema/duration.js';
import { definitionOf, ID, outage, World } from '../support/world.js';

const FAULTS = {
  'fails before its effect': () => Promise.reject(outage()),
  'loses its reply': (proceed) => proceed().then(() => Promise.reject(outage())),
  'is killed before its effect': (_, job) => job.die(),
  'is killed after its effect': (proceed, job) => proceed().then(job.die),
};

const request = (action) => ({ cause: 'request', requestId: 'A', action });
const prepared = (changes, prepare, job) => async () => {
  const world = await World.adopted(changes);
  prepare(world);
  return { world, job };
};

const JOBS = {
  'a rotation by the admin': prepared({}, () => undefined, request('rotate')),
  'a rotation by the user': prepared({ admin: false }, () => undefined, request('rotate')),
  'a reset': prepared({}, (world) => world.server.passwords.set('app', 'lost'), request('reset')),
  'a scheduled rotation': prepared({}, (world) => (world.now += 30 * DAY), { cause: 'schedule' }),
  'a repair': prepared(
    { onDrift: 'repair' },
    (world) => world.server.passwords.set('app', 'lost') && (world.now += HOUR),
    { cause: 'sweep' },
  ),
  'a changed trigger': prepared(
    {},
    (world) => world.ledger.declare(ID, definitionOf({ rotateWhenChanged: { a: '1' } })),
    { cause: 'deploy' },
  ),
  'a rotation with overlap': prepared({ strategy: 'overlap' }, () => undefined, request('rotate')),
  'a rotation where the target picks': prepared({}, (world) => (world.server.picks = true), request('rotate')),
  'a first deploy': async () => {
    const world = new World();
    world.ledger.declare(ID, definitionOf({ create: true }));
    return { world, job: { cause: 'deploy' } };
  },
};

function inject(world, index, fault) {
  let count = 0;
  return world.on('*', (proceed, job) => (count++ === index ? fault(proceed, job) : proceed()), Infinity);
}

/** As the queue does. */
async function deliver(world, job) {
  while (!['recorded', 'unknown'].includes((await world.run(job)).kind)) world.now += MINUTE / 2;
}

function expectPromisesKept(world) {
  expect(world.breaches).toEqual([]);
  expect(world.works()).toBe(true);
  expect(world.state).toMatchObject({ owed: [], requests: [], verified: { versionId: world.current().id } });
  expect(world.state.flight).toBeUndefined();
  if (world.state.sequence > 0) expect(world.changes.at(-1).versionId).toBe(world.current().id);
  const versions = new Map(world.changes.map(({ sequence, versionId }) => [sequence, versionId]));
  for (const { sequence, versionId } of world.changes) expect(versions.get(sequence)).toBe(versionId);
}

describe.each(Object.entries(JOBS))('%s', (_, begin) => {
  it.each(Object.entries(FAULTS))('ends in one announced change when any call %s', async (_, fault) => {
    const recorded = await begin();
    recorded.world.calls = [];
    await recorded.world.run(recorded.job);
    expect(recorded.world.changes).toHaveLength(1);

    for (const [index, name] of recorded.world.calls.entries()) {
      const { world, job } = await begin();
      inject(world, index, fault);
      await deliver(world, job);
      await world.pass(HOUR);
      await deliver(world, job);
      expectPromisesKept(world);
      expect(world.state.sequence, `call ${index}, ${name}`).toBe(1);
      expect(world.state.deploy.status).toBe('done');
      if (!world.server.picks) expect(new Set(world.server.applied).size).toBe(1);
    }
  });
});

describe('any history', () => {
  const step = fc.record({
    what: fc.constantFrom('rotate', 'reset', 'label', 'schedule', 'redeploy', 'edit', 'wait'),
    id: fc.constantFrom('A', 'B', 'C'),
    fault: fc.option(fc.tuple(fc.nat(14), fc.constantFrom(...Object.keys(FAULTS)))),
  });

  it('keeps the promises, and ends well once the faults stop', () =>
    fc.assert(
      fc.asyncProperty(
        fc.constantFrom({ admin: false }, {}, { strategy: 'overlap', retireAfterSeconds: 300 }),
        fc.array(step, { maxLength: 12 }),
        async (definition, steps) => {
          const world = await World.adopted(definition);
          const jobs = [];
          for (const { what, id, fault } of steps) {
            const stop = fault && inject(world, fault[0], FAULTS[fault[1]]);
            if (what === 'edit') world.write({ ...world.current(), note: id });
            else if (what === 'wait') await world.pass(10 * MINUTE);
            else if (what === 'redeploy') await world.deploy(definition);
            else {
              jobs.push(
                what === 'label' || what === 'schedule'
                  ? { cause: what }
                  : { cause: 'request', requestId: id, action: what },
              );
              await world.run(jobs.at(-1));
            }
            stop?.();
            const stored = [...world.store.secret('secret').versions.values()].map((text) => JSON.parse(text).password);
            const live = [...world.server.passwords.values()].filter(Boolean);
            expect(live).not.toEqual([]);
            expect(stored).toEqual(expect.arrayContaining(live));
          }
          for (const job of jobs) await deliver(world, job);
          await world.pass(3 * HOUR);
          expectPromisesKept(world);
          expect([...world.server.passwords.values()].filter(Boolean)).toHaveLength(1);
          const requests = new Set(
            jobs.filter(({ action }) => action).map(({ action, requestId }) => action + requestId),
          );
          expect(new Set(world.server.applied).size).toBeLessThanOrEqual(requests.size);
        },
      ),
      { numRuns: Number(process.env.KEYTURN_HISTORIES ?? 300), seed: 1 },
    ));
});
