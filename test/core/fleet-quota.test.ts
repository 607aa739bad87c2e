import { expect, it } from 'vitest';
import { simulateFleet } from '../bench/simulated-fleet.js';

it("in simulated time, a fleet that is due at once uses 90% of Secrets Manager's quota, and keeps within it", async () => {
  const { rotated, throttled, shareOfQuota } = await simulateFleet({ size: 400 });
  expect(rotated).toBe(400);
  expect(shareOfQuota).toBeGreaterThan(0.9);
  expect(throttled / rotated).toBeLessThan(0.05);
});
