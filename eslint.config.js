import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import typescript from 'typescript-eslint';

/** Each slice of the core's state, and the one file in shared/core/state that may write it. */
const WRITERS = {
  adoption: 'adoption',
  change: 'change',
  checks: 'checks',
  cleanup: 'cleanup',
  current: 'current',
  deploy: 'deploy',
  failures: 'failures',
  journal: 'journal',
  lockout: 'lockout',
  pause: 'pause',
  requests: 'requests',
  storeRotation: 'store-rotation',
};

const CORE = ['shared/{core,job,memberships,secrets-manager}/**'];

/** Forbids every way to write the state but `write(state, slice, ...)` for this slice. */
function mayWriteOnly(slice) {
  const message = "The state is read-only. Add a function to the slice's own module in shared/core/state.";
  const selectors = [
    `CallExpression[callee.name='write'][arguments.length=3]:not([arguments.1.value='${slice}'])`,
    "CallExpression[callee.object.name='Object'][callee.property.name='assign']",
  ];
  return { 'no-restricted-syntax': ['error', ...selectors.map((selector) => ({ selector, message }))] };
}

export default defineConfig(
  { ignores: ['dist', 'cdk.out', '.tools'] },
  js.configs.recommended,
  typescript.configs.recommended,
  { rules: { 'no-undef': 'off', eqeqeq: 'error', 'max-lines': ['error', 350] } },
  {
    files: ['**/*.ts'],
    ignores: ['test/**'],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { project: 'tsconfig.json', tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/no-non-null-assertion': 'error',
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
    },
  },
  { files: CORE, rules: { complexity: ['error', 15] } },
  { files: CORE, ignores: ['shared/memberships/record.ts'], rules: mayWriteOnly('nothing') },
  ...Object.entries(WRITERS).map(([slice, file]) => ({
    files: [`shared/core/state/${file}.ts`],
    rules: mayWriteOnly(slice),
  })),
);
