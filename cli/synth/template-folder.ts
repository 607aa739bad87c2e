/** The folder that `keyturn synth --out` writes. It may hold other files too, and those are never touched. */
import { lstatSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import type { PlainSynthesis } from '../../infra/app.js';
import { messageOf } from '../../shared/schema/errors.js';
import { UsageError } from '../exit.js';

/** CloudFormation's limit for a template that it reads from S3. */
const MOST_TEMPLATE_BYTES = 1_000_000;

/** The template lists its own zips, for the tool that uploads them and for the next run's clean-up. */
const ownTemplate = z.object({
  Metadata: z.object({ Keyturn: z.object({ Code: z.array(z.string().regex(/^[\da-f]{64}\.zip$/)) }) }),
});

/** Writes the template and its zips, deletes the zips that only the previous template used, and returns the paths. */
export function writeTemplateFolder(folder: string, { stackName, template, zips }: PlainSynthesis) {
  const path = join(folder, 'template.json');
  const names = [...zips.keys()].sort();
  const Metadata = { ...(template.Metadata as object), Keyturn: { StackName: stackName, Code: names } };
  const text = textOf({ ...template, Metadata });
  try {
    mkdirSync(folder, { recursive: true });
  } catch (error) {
    throw new UsageError(`Cannot use ${folder} as the folder for --out: ${messageOf(error)}`);
  }
  const previous = zipsListedIn(path);
  // The template comes after its zips, so that an interrupted run leaves none that names a missing file.
  for (const [name, bytes] of zips) replace(join(folder, name), bytes);
  replace(path, text);
  for (const name of previous) if (!zips.has(name)) rmSync(join(folder, name), { force: true });
  return { template: path, code: names.map((name) => join(folder, name)) };
}

function textOf(template: object): string {
  const spellings = [1, 0].map((indent) => `${JSON.stringify(template, null, indent)}\n`);
  const text = spellings.find((each) => Buffer.byteLength(each) <= MOST_TEMPLATE_BYTES);
  if (text !== undefined) return text;
  throw new UsageError("The template is over CloudFormation's limit of 1 MB. Split the config into several stacks.");
}

function zipsListedIn(path: string): string[] {
  if (!lstatSync(path, { throwIfNoEntry: false })) return [];
  try {
    return ownTemplate.parse(JSON.parse(readFileSync(path, 'utf8'))).Metadata.Keyturn.Code;
  } catch {
    throw new UsageError(`${path} exists, and is not one that Keyturn wrote. Move it, or give --out another folder.`);
  }
}

function replace(path: string, content: string | Uint8Array): void {
  const draft = `${path}.${process.pid}.draft`;
  try {
    writeFileSync(draft, content);
    renameSync(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
}
