import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/global-setup.ts',
    setupFiles: 'test/support/stay-local.ts',
    // Generous, so that only a hang ends a test: speed is not what they measure.
    testTimeout: 300_000,
    hookTimeout: 300_000,
    maxWorkers: 2,
    // A suite that is skipped for a missing program is listed by name.
    reporters: ['verbose'],
  },
});
