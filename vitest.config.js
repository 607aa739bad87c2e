import { readdirSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { parseCLI } from 'vitest/node';
import { LongestFirst } from './test/support/longest-first.ts';
import { NO_PUBLIC_CAS } from './test/support/no-public-cas.ts';
import { tierOf } from './test/support/tiers.ts';

const FILES = readdirSync(new URL('test', import.meta.url), { recursive: true })
  .filter((name) => name.endsWith('.test.ts'))
  .map((name) => `test/${name}`);

export default defineConfig(({ mode }) => {
  // A file that is named on the command line runs whole, whichever tier it is in.
  const namesFiles = parseCLI(['vitest', ...process.argv.slice(2)], { allowUnknownOptions: true }).filter.length > 0;
  const isQuick = mode !== 'full' && !namesFiles;
  // CI has just run `npm test`, and need not repeat the files that it ran whole.
  const leftOut = isQuick ? 'full' : process.env.KEYTURN_AFTER_QUICK && 'quick';
  return {
    // The examples import the package by its name, as users do. The tests run them on the source.
    resolve: {
      alias: [
        { find: /^keyturn$/, replacement: fileURLToPath(new URL('infra/index.ts', import.meta.url)) },
        { find: /^keyturn\/client$/, replacement: fileURLToPath(new URL('client/index.ts', import.meta.url)) },
      ],
    },
    test: {
      include: FILES.filter((file) => tierOf(file) !== leftOut),
      env: {
        ...NO_PUBLIC_CAS,
        KEYTURN_TIER: isQuick ? 'quick' : 'full',
        KEYTURN_HISTORIES: process.env.KEYTURN_HISTORIES ?? (isQuick ? '100' : '500'),
      },
      globalSetup: 'test/support/global-setup.ts',
      setupFiles: 'test/support/stay-local.ts',
      // Generous, so that only a hang ends a test: speed is not what they measure.
      testTimeout: 300_000,
      hookTimeout: 300_000,
      expect: { poll: { timeout: 60_000 } },
      // A process runs one file after another, and so loads the CDK and the SDK only once.
      isolate: false,
      unstubEnvs: true,
      // Many tests of the full tier wait for a server or a timeout, and one more process fills those gaps.
      maxWorkers: availableParallelism() + (isQuick ? 0 : 1),
      sequence: { sequencer: LongestFirst },
      execArgv: [
        // CDK's validator is WebAssembly, and optimising it takes longer than it saves.
        '--liftoff-only',
        // Most of what the tests allocate is soon garbage, and a larger young generation is collected less often.
        '--min-semi-space-size=64',
        '--max-semi-space-size=64',
      ],
      // A suite that is skipped for a missing program is listed by name.
      reporters: ['verbose'],
    },
  };
});
