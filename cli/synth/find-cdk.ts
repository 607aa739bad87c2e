/** Finds the CDK, which is an optional peer: people who use no AWS never install it. */
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import manifest from '../../package.json' with { type: 'json' };

const OLDEST = manifest.peerDependencies['aws-cdk-lib'].replace('^', '');

/**
 * Returns a `require` that loads `aws-cdk-lib` and the `constructs` that goes with it, or says what is wrong. It looks from
 * each folder upwards, and then beside Keyturn, which may have been installed globally or by npx.
 */
export function findCdk(folders: string[]): { require: NodeJS.Require } | { problem: string } {
  const starts = [...folders.map((folder) => resolve(folder, 'package.json')), import.meta.url];
  const path = starts.map((start) => locate('aws-cdk-lib/package.json', start)).find(Boolean);
  if (path === undefined) return { problem: 'aws-cdk-lib is not installed' };
  if (!locate('constructs', path)) return { problem: 'constructs is not installed' };
  const load = createRequire(path);
  const { version } = load(path) as { version: string };
  const [[major, minor = 0], [wantedMajor, oldestMinor = 0]] = [numbersOf(version), numbersOf(OLDEST)];
  if (major === wantedMajor && minor >= oldestMinor) return { require: load };
  return { problem: `aws-cdk-lib is at ${version}, and Keyturn needs ${OLDEST} or a later ${wantedMajor}.x` };
}

/** The command that installs what `synth` needs. `cdk deploy` needs the package `aws-cdk` too. */
export const INSTALL_CDK = 'npm install --save-dev aws-cdk-lib@2 constructs@10';

function locate(name: string, from: string): string | undefined {
  try {
    return createRequire(from).resolve(name);
  } catch {
    return undefined;
  }
}

function numbersOf(version: string): number[] {
  return version.split('.').map(Number);
}
