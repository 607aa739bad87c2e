/** The CDK app behind `keyturn synth`. It is bundled as `dist/app.js`, which `cli/synth/load-app.ts` loads. */
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { App, type AppProps, type IStackSynthesizer } from 'aws-cdk-lib';
import type { Config } from '../shared/schema/config.js';
import { ConfigStack } from './config-stack.js';
import { PlainSynthesizer } from './private/plain-synthesizer.js';

/**
 * These flags decide how policies are split, and so which logical ids a stack has. They are set here and not in a
 * `cdk.json`, so that a config gives the same stack however it is synthesized.
 */
const FEATURE_FLAGS = { '@aws-cdk/aws-iam:minimizePolicies': true };

/** Reads the config. It is given the file that `cdk -c config=FILE` or `cdk.json` names, if there is one. */
export type ConfigReader = (file: string | undefined) => Config;

export interface Synthesis {
  readonly stackName: string;
  readonly template: Record<string, unknown>;
  readonly warnings: string[];
  readonly errors: string[];
}

export interface PlainSynthesis extends Synthesis {
  /** The functions' code, by file name. */
  readonly zips: ReadonlyMap<string, Uint8Array>;
}

/** Writes the cloud assembly that the `cdk` command deploys. */
export function synthesizeAssembly(read: ConfigReader, outdir: string): Synthesis {
  return synthesize(read, { outdir });
}

/** Returns a template and its code, which need neither the `cdk` command nor a bootstrapped account. */
export function synthesizePlain(read: ConfigReader): PlainSynthesis {
  const outdir = mkdtempSync(join(tmpdir(), 'keyturn-synth-'));
  try {
    const synthesizer = new PlainSynthesizer();
    // CDK's validation takes several seconds, and its report would be deleted with the folder.
    const props = { outdir, analyticsReporting: false, builtinCloudFormationValidation: false };
    return { ...synthesize(read, props, synthesizer), zips: synthesizer.zips };
  } finally {
    rmSync(outdir, { recursive: true, force: true });
  }
}

function synthesize(read: ConfigReader, props: AppProps, synthesizer?: IStackSynthesizer): Synthesis {
  const app = new App({ ...props, context: FEATURE_FLAGS, autoSynth: false });
  const config = read(app.node.tryGetContext('config') as string | undefined);
  // The names of some VPC endpoints differ in China, and CDK gets them right only if it knows the Region.
  const region = process.env.CDK_DEFAULT_REGION ?? process.env.AWS_REGION;
  const env = region?.startsWith('cn-') ? { region } : undefined;
  const { stackName, artifactId } = new ConfigStack(app, config, { env, synthesizer });
  const artifact = app.synth().getStackArtifact(artifactId);
  const messages = (wanted: string) =>
    artifact.messages.flatMap(({ level, id, entry: { data } }) =>
      String(level) === wanted ? `${id.slice(1)}: ${typeof data === 'string' ? data : JSON.stringify(data)}` : [],
    );
  const template = artifact.template as Record<string, unknown>;
  return { stackName, template, warnings: messages('warning'), errors: messages('error') };
}
