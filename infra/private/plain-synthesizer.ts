import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join, resolve, sep } from 'node:path';
import {
  CfnParameter,
  Stage,
  StackSynthesizer,
  type FileAssetLocation,
  type FileAssetSource,
  type ISynthesisSession,
} from 'aws-cdk-lib';
import { zipSync, type Zippable } from 'fflate';

const UNIX = 3;
/** A regular file that everyone may read, since Lambda runs code as a user that does not own it. */
const READABLE_FILE = 0o100644 * 2 ** 16;

/**
 * Makes a stack that needs no CDK bootstrap. Its functions read their code from a bucket that is a parameter of the
 * template, and whoever deploys it uploads `zips` there first.
 */
export class PlainSynthesizer extends StackSynthesizer {
  /** Each zip is named after the SHA-256 of its bytes, so CloudFormation updates a function only if its code changed. */
  readonly zips = new Map<string, Uint8Array>();
  private place = { bucket: '', prefix: '' };

  addFileAsset({ fileName = '' }: FileAssetSource): FileAssetLocation {
    if (this.zips.size === 0) this.addParameters();
    const zip = zipOf(resolve(Stage.of(this.boundStack)?.assetOutdir ?? '', fileName));
    const name = `${createHash('sha256').update(zip).digest('hex')}.zip`;
    this.zips.set(name, zip);
    const [bucketName, objectKey] = [this.place.bucket, this.place.prefix + name];
    const httpUrl = `https://s3.${this.boundStack.region}.${this.boundStack.urlSuffix}/${bucketName}/${objectKey}`;
    return { bucketName, objectKey, httpUrl, s3ObjectUrl: `s3://${bucketName}/${objectKey}` };
  }

  addDockerImageAsset(): never {
    throw new Error('A plain template cannot have a container image.');
  }

  synthesize(session: ISynthesisSession): void {
    this.synthesizeTemplate(session);
    this.emitArtifact(session);
  }

  private addParameters(): void {
    const bucket = new CfnParameter(this.boundStack, 'CodeBucket', {
      description: "The S3 bucket that holds Keyturn's zip files. It must be in the stack's Region.",
      allowedPattern: '^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$',
      constraintDescription: "must be a bucket's name, not its URL or ARN",
    });
    const prefix = new CfnParameter(this.boundStack, 'CodePrefix', {
      description: 'The folder of the zip files in that bucket, such as keyturn/. Empty for the top.',
      default: '',
      allowedPattern: '^([^/].*/)?$',
      constraintDescription: 'must be empty, or end with a slash and not start with one',
    });
    this.place = { bucket: bucket.valueAsString, prefix: prefix.valueAsString };
  }
}

/** The same files always give the same bytes, whatever their times, owners and modes are. */
function zipOf(folder: string): Uint8Array {
  const files: Zippable = {};
  for (const name of readdirSync(folder, { recursive: true, encoding: 'utf8' }).sort())
    if (statSync(join(folder, name)).isFile()) files[name.replaceAll(sep, '/')] = readFileSync(join(folder, name));
  // A zip stores local time, so a date in local time gives the same bytes in every time zone.
  return zipSync(files, { mtime: new Date(2000, 0, 1, 12), os: UNIX, attrs: READABLE_FILE });
}
