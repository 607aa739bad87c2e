import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { tofuIn } from '../support/recipes.js';
import { temporaryFolder } from '../support/temporary-folder.js';
import { describeWith } from '../support/tools.js';
import { blocksIn, LANGUAGES } from './markdown.js';

describeWith('opentofu', 'OpenTofu', (bin) => {
  describeWith('terraform-providers', 'with its providers', (plugins) => {
    async function check(text) {
      const folder = temporaryFolder();
      const tofu = tofuIn(folder, { bin, plugins });
      writeFileSync(join(folder, 'main.tf'), `${text}\n`);
      await tofu('fmt', '-check', '-diff');
      // The AWS provider takes many seconds to load. The tests in test/terraform run the block that needs it.
      if (/\baws_/.test(text)) return;
      if (/\bsource += "(?!\.\/)/.test(text)) throw new Error('A source that is not a local folder would be fetched.');
      await tofu('get');
      await tofu('validate');
    }

    for (const { where, value } of blocksIn(LANGUAGES.hcl)) it(`accepts ${where}`, () => check(value));

    it.each([
      ['locals {', 'Unclosed configuration block'],
      ['module "app" {\n  source = "./modules/rotation"\n}', 'Missing required argument'],
    ])('finds the mistake in %j', async (text, refusal) => {
      await expect(check(text)).rejects.toThrow(refusal);
    });
  });
});
