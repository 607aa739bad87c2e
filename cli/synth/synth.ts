/** `keyturn synth`. It needs no credentials, and connects to nothing. */
import { dirname } from 'node:path';
import type { ConfigReader, Synthesis } from '../../infra/app.js';
import { readConfig } from '../../shared/schema/config-file.js';
import type { GlobalOptions } from '../context.js';
import { UsageError } from '../exit.js';
import { Output } from '../output.js';
import { loadApp } from './load-app.js';
import { writeTemplateFolder } from './template-folder.js';

export function synth({ config, stack, json = false }: GlobalOptions, out: string | undefined): void {
  if (stack !== undefined) throw new UsageError('synth reads a config, not a stack. Name the stack in aws.stackName.');
  if (out === '') throw new UsageError('--out needs the name of a folder.');
  const output = new Output(json);
  const read: ConfigReader = (named) => deployableConfig(config ?? named ?? 'keyturn.yaml');
  // The `cdk` command sets this variable for the app that it runs, and prints the warnings itself.
  const cdkOutdir = out === undefined ? process.env.CDK_OUTDIR : undefined;
  // Read the config before looking for the CDK, so that nobody installs the CDK for a config that has a store.
  const early = cdkOutdir ? undefined : read(undefined);
  const reader = early ? () => early : read;
  const app = loadApp(['.', dirname(config ?? '.')]);

  if (cdkOutdir) return void explained(() => app.synthesizeAssembly(reader, cdkOutdir));
  if (out === undefined) {
    const { stackName } = reported(output, () => app.synthesizeAssembly(reader, 'cdk.out'));
    const text = `Wrote the stack ${stackName} to cdk.out. Deploy it with: npx cdk deploy --app cdk.out`;
    return output.result(text, { stackName, assembly: 'cdk.out' });
  }
  const synthesis = reported(output, () => app.synthesizePlain(reader));
  const { stackName } = synthesis;
  const { template, code } = writeTemplateFolder(out, synthesis);
  const text =
    `Wrote ${template} and ${code.length} zip files.\nUpload the zip files to an S3 bucket, and deploy the template ` +
    `as the stack ${stackName}, with that bucket as the parameter CodeBucket. See docs/cloudformation.md in the package.`;
  output.result(text, { stackName, template, code });
}

function deployableConfig(file: string) {
  const config = readConfig(file);
  if (!config.store) return config;
  throw new UsageError(`${file} has store:, so "keyturn apply" runs it. Remove store to describe a stack.`);
}

/** Prints the constructs' warnings, and fails on their errors, as the `cdk` command would. */
function reported<Result extends Synthesis>(output: Output, synthesize: () => Result): Result {
  const synthesis = explained(synthesize);
  for (const warning of synthesis.warnings) output.warn(`warning: ${warning}`);
  if (synthesis.errors.length > 0) throw new UsageError(synthesis.errors.join('\n'));
  return synthesis;
}

/** A construct that refuses its props has found a mistake in the config, so the exit status must be that of one. */
function explained<Result>(synthesize: () => Result): Result {
  try {
    return synthesize();
  } catch (error) {
    const isMistake =
      error instanceof Error && (error.name === 'KeyturnMisuse' || error.message.startsWith('Validation failed'));
    throw isMistake ? new UsageError(error.message) : error;
  }
}
