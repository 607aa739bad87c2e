import { readFileSync } from 'node:fs';
import { expect, it } from 'vitest';
import { FAILURES } from '../../shared/schema/errors.js';

it('the manual lists every failure code, and whether it is retried', () => {
  const section = readFileSync('docs/operations.md', 'utf8').split('## Failure codes')[1];
  const words = { yes: 'backoff', quietly: 'quiet', no: 'never', patiently: 'patient', silently: 'silent' };
  const rows = [...section.matchAll(/^\| `([\w-]+)` +\| (\w+)/gm)].map(([, code, retried]) => [code, words[retried]]);
  expect(Object.fromEntries(rows)).toEqual(FAILURES);
});
