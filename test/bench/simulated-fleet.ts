/**
 * A fleet in simulated time, where processors cost nothing and only the waits count. It runs the real core and the
 * worker's real pacing, in batches as Lambda hands them out, against the in-memory world.
 */
import { setImmediate } from 'node:timers/promises';
import { Quota } from '../../sandbox/aws/quota.js';
import { StagingPace } from '../../shared/aws/staging-pace.js';
import { BATCH_SIZE } from '../../shared/schema/names.js';
import { seededRandom } from '../support/seeded-random.js';
import { World } from '../support/world.js';

const WORKERS = 4;
const WRITES_A_SECOND = 50;
const SDK_BACK_OFF = 500;
/** Assumed milliseconds for each call, and between a worker's batches. Each wait is drawn from half to one and a half times this. */
const WAITS = {
  ...{ 'store.read': 25, 'store.stage': 50, 'store.promote': 50, 'ledger.acquire': 10, 'ledger.save': 10 },
  ...{ 'target.open': 40, 'session.preconnect': 15, 'session.setPassword': 10, 'target.login': 10 },
  ...{ 'publisher.publish': 20, 'next batch': 20 },
};

/** `slowness` multiplies every wait. */
export async function simulateFleet({ size, slowness = 1, workers = WORKERS }) {
  const [clock, random] = [new SimulatedClock(), seededRandom()];
  const quota = new Quota(WRITES_A_SECOND, clock);
  const wait = (name) => clock.sleep((WAITS[name] ?? 0) * slowness * (0.5 + random.below(1000) / 1000));
  const worlds = await Promise.all(Array.from({ length: size }, () => World.adopted()));
  const queue = [...worlds];
  const writes = { all: 0, throttled: 0 };

  function rotate(world, pace) {
    for (const name of Object.keys(WAITS)) {
      const act = async (proceed) => {
        if (name === 'store.stage') await pace.wait();
        await wait(name);
        // As with the real store, the SDK tries a throttled write again, and a throttled promotion slows the worker down.
        for (let attempt = 0; /stage|promote/.test(name) && !(quota.take() && ++writes.all); attempt++) {
          writes.throttled++;
          if (name === 'store.promote' || attempt >= 2) pace.slowDown();
          await clock.sleep(random.below(SDK_BACK_OFF * 2 ** attempt));
          await wait(name);
        }
        return proceed();
      };
      world.on(name, act, Infinity);
    }
    return world.request();
  }

  async function work() {
    const pace = new StagingPace(clock, random, workers);
    while (queue.length > 0) {
      await Promise.all(queue.splice(0, BATCH_SIZE).map((world) => rotate(world, pace)));
      await wait('next batch');
    }
  }

  const seconds = (await clock.run(Promise.all(Array.from({ length: workers }, work)))) / 1000;
  const rotated = worlds.filter((world) => world.changes.at(-1)?.reason === 'manual' && world.works()).length;
  return { rotated, throttled: writes.throttled, shareOfQuota: writes.all / seconds / WRITES_A_SECOND };
}

/** Jumps to the next sleeper's time whenever everything is asleep. */
class SimulatedClock {
  #now = 0;
  #sleepers = [];

  now = () => this.#now;
  sleep = (milliseconds) => new Promise((wake) => this.#sleepers.push({ at: this.#now + milliseconds, wake }));

  /** Returns how long the work took. */
  async run(work) {
    for (await setImmediate(); this.#sleepers.length > 0; await setImmediate()) {
      const { at, wake } = this.#sleepers.sort((a, b) => b.at - a.at).pop();
      this.#now = at;
      wake();
    }
    await work;
    return this.#now;
  }
}
