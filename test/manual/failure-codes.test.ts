import { expect, it } from 'vitest';
import { FAILURES } from '../../shared/schema/errors.js';
import { readPage, rowsOf, textOf } from './markdown.js';

const RETRY_CLASSES = { yes: 'backoff', quietly: 'quiet', no: 'never', patiently: 'patient', silently: 'silent' };

it('the manual lists every failure code once, and whether it is retried', () => {
  const listed = rowsOf(readPage('docs/failure-codes.md'))
    .filter(({ header }) => header === 'Code')
    .map(({ cells: [code, retried] }) => [textOf(code), RETRY_CLASSES[/\w*/.exec(textOf(retried))[0]]]);
  expect(listed.sort()).toEqual(Object.entries(FAILURES).sort());
});
