import { beforeAll, expect, it } from 'vitest';
import { describeWith } from '../support/tools.js';
import { blocksIn, LANGUAGES } from './markdown.js';
import { typeCheck } from './type-check.js';

const BLOCKS = blocksIn(LANGUAGES.script);
const MISTAKES = [
  ['ts', "orders.addUser('app', { creat: true });", "'creat' does not exist"],
  ['ts', "new Rotator(this, 'Rotator', { vpc: host });", "not assignable to type 'IVpc"],
  ['ts', 'app.grantRead(nobody);', "Cannot find name 'nobody'"],
  ['ts', "import { Rotator } from 'keyturn'; Strategy.overlap();", "Cannot find name 'Strategy'"],
  ['ts', "import { a } from 'keyturn/server';", 'Cannot find module'],
  ['ts', 'JSON.parse(host).rotate();', 'is not checked'],
  ['ts', '// @ts-ignore\napp.grantRead();', 'silenced'],
  ['js', 'new CredentialCache({ secretId: 1 });', 'not assignable'],
].map(([lang, value, problem]) => ({ path: 'mistakes', lang, value, problem }));

let problems;
beforeAll(() => void (problems = typeCheck([...BLOCKS, ...MISTAKES])));

function checkEach(blocks) {
  for (const block of blocks) it(`${block.where} type-checks`, () => expect(problems.get(block)).toEqual([]));
}

const needsPulumi = ({ value }) => value.includes('@pulumi/');
checkEach(BLOCKS.filter((block) => !needsPulumi(block)));
describeWith('pulumi', 'with Pulumi', () => checkEach(BLOCKS.filter(needsPulumi)));

it.each(MISTAKES)('finds the mistake in $value', (mistake) => {
  expect(problems.get(mistake)).toEqual([expect.stringContaining(mistake.problem)]);
});
