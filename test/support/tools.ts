import { describe, it } from 'vitest';
import { findMariaDb, onPath, toolBin } from '../../sandbox/programs/programs.js';

/** A suite that needs a program from `npm run tools`: skipped by name without it, and failed under CI. */
export function describeWith(tool, title, suite) {
  const bin = tool === 'mariadb' ? findMariaDb() : tool === 'gpg' ? onPath('gpg') : toolBin(tool);
  if (bin) return describe(title, () => suite(bin));
  return it.skipIf(!process.env.CI)(`${title} (needs ${tool}: run "npm run tools")`, () => {
    throw new Error(`${tool} is not installed.`);
  });
}
