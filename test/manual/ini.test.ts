import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { describeWith } from '../support/tools.js';
import { blocksIn, LANGUAGES } from './markdown.js';

const PARSE = 'import configparser, sys; configparser.RawConfigParser().read_file(sys.stdin)';

describeWith('python', "Python's INI parser", (bin) => {
  const check = (input) => void execFileSync(join(bin, 'python'), ['-c', PARSE], { input, stdio: 'pipe' });

  for (const { where, value } of blocksIn(LANGUAGES.ini)) it(`accepts ${where}`, () => check(value));

  it('finds a line with no value', () => {
    expect(() => check('[pgbouncer]\nauth_type md5')).toThrow('ParsingError');
  });
});
