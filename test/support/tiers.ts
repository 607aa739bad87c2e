/** Which test files `npm test` runs. A file that is not listed here runs only in `npm run test:full`. */

/** Folders and files of which `npm test` runs every test. */
const QUICK = [
  'test/core/',
  'test/formats/',
  'test/schema/',
  'test/secret-format/',
  'test/aws/ledger.test.ts',
  'test/aws/rds-status.test.ts',
  'test/cli/first-rotation.test.ts',
  'test/cli/import-value.test.ts',
  'test/cli/redactor.test.ts',
  'test/client/secret-keys.test.ts',
  'test/infra/misuse.test.ts',
  'test/infra/rds.test.ts',
  'test/infra/secret-keys.test.ts',
  'test/infra/stack.test.ts',
  'test/manual/config-keys.test.ts',
  'test/manual/failure-codes.test.ts',
  'test/manual/json.test.ts',
  'test/manual/languages.test.ts',
  'test/manual/links.test.ts',
  'test/manual/yaml.test.ts',
  'test/targets/admin-login.test.ts',
  'test/targets/circuit-breaker.test.ts',
];

/**
 * Files of which `npm test` runs a part: it leaves out each suite that needs a program from `npm run tools`, and sets
 * KEYTURN_HISTORIES lower. This list wins over the first.
 */
const PARTLY_QUICK = [
  'test/aws/rds-database.test.ts',
  'test/aws/secret-store.test.ts',
  'test/client/pools.test.ts',
  'test/core/any-history.test.ts',
  'test/core/dry-run.test.ts',
  'test/service/first-rotation.test.ts',
  'test/targets/contract.test.ts',
  'test/targets/postgres.test.ts',
];

/** `file` is a path from the checkout's root. */
export function tierOf(file) {
  if (PARTLY_QUICK.includes(file)) return 'partly quick';
  return QUICK.some((start) => file.startsWith(start)) ? 'quick' : 'full';
}
