import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { compileFunction } from 'node:vm';
import type * as App from '../../infra/app.js';
import { UsageError } from '../exit.js';
import { findCdk, INSTALL_CDK } from './find-cdk.js';

/**
 * Loads the bundle of `infra/app.ts`, and gives it the CDK that `folders` have. A plain `require` would look for the CDK
 * only beside Keyturn, and so miss the project's when Keyturn is installed globally.
 */
export function loadApp(folders: string[]): typeof App {
  const cdk = findCdk(folders);
  if ('problem' in cdk)
    throw new UsageError(`synth needs the AWS CDK, but ${cdk.problem}. In this folder, run:\n  ${INSTALL_CDK}`);
  // This code runs from dist/cli.
  const filename = fileURLToPath(new URL('../app.js', import.meta.url));
  const module = { exports: {} };
  const run = compileFunction(readFileSync(filename, 'utf8'), ['module', 'require', '__filename'], { filename });
  Reflect.apply(run, undefined, [module, cdk.require, filename]);
  return module.exports as typeof App;
}
