/** The recipes of the pages for AWS, run by OpenTofu and the AWS CLI against moto. */
import { cpSync, mkdirSync, readdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CloudFormationClient, DescribeStacksCommand, GetTemplateCommand } from '@aws-sdk/client-cloudformation';
import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { sdkEnvironment } from '../../sandbox/account.js';
import { onPath, toolBin } from '../../sandbox/programs/programs.js';
import { runCli } from '../support/cli.js';
import { startMoto } from '../support/moto.js';
import { codeOf, readerFolder } from '../support/pages.js';
import { describeWith } from '../support/tools.js';

const code = codeOf('docs/cloudformation.md');

/** The folder with the providers that `npm run tools` installed. */
function providerPlugins() {
  const plugins = toolBin('terraform-providers');
  if (!plugins) throw new Error('The Terraform providers are not installed: run "npm run tools".');
  return plugins;
}

/** Writes settings that make OpenTofu take the installed AWS provider, and ask no registry. Returns their path. */
function offlineSettings(path) {
  const installed = join(providerPlugins(), 'registry.terraform.io/hashicorp/aws');
  const [version] = readdirSync(installed);
  const [platform] = readdirSync(join(installed, version));
  // To OpenTofu, "hashicorp/aws" is in a registry of its own.
  const mirrored = path(`mirror/registry.opentofu.org/hashicorp/aws/${version}`);
  mkdirSync(mirrored, { recursive: true });
  symlinkSync(join(installed, version, platform), join(mirrored, platform));
  writeFileSync(path('tofurc'), `provider_installation {\n filesystem_mirror {\n path = "${path('mirror')}"\n }\n}\n`);
  return path('tofurc');
}

describeWith('python', 'against moto,', (python) => {
  let moto;
  beforeAll(async () => void (moto = await startMoto(python)));
  afterAll(() => moto?.stop());

  /**
   * Runs `synth --out`, and replaces the template's resources by a queue, because moto would start Docker to run Keyturn's.
   * The template stays over the size that CloudFormation takes inline.
   */
  async function synthesized(stackName) {
    const reader = readerFolder();
    await runCli(['init', '--stack-name', stackName], { cwd: reader.folder });
    await runCli(['synth', '--out', 'keyturn.out'], { cwd: reader.folder });
    const { Parameters, Metadata } = JSON.parse(reader.read('keyturn.out/template.json'));
    const save = () => {
      const Resources = { Queue: { Type: 'AWS::SQS::Queue', Properties: { QueueName: stackName } } };
      const template = JSON.stringify({ Parameters, Metadata, Resources });
      writeFileSync(reader.path('keyturn.out/template.json'), template.padEnd(60_000));
    };
    save();
    const env = { ...sdkEnvironment(moto.clientConfig.endpoint), HOME: reader.folder, CHECKPOINT_DISABLE: '1' };
    return { ...reader, env, save, zips: Metadata.Keyturn.Code };
  }

  /** Checks that each zip is where the stack's parameters say, and that the stack has the latest template. */
  async function expectDeployed(StackName, { path, zips }) {
    const client = new CloudFormationClient(moto.clientConfig);
    const [stack] = (await client.send(new DescribeStacksCommand({ StackName }))).Stacks;
    const given = Object.fromEntries(stack.Parameters.map((each) => [each.ParameterKey, each.ParameterValue]));
    const place = `${given.CodeBucket}/${given.CodePrefix}`;
    const { TemplateBody } = await client.send(new GetTemplateCommand({ StackName }));
    expect(stack.StackStatus).toMatch(/^(CREATE|UPDATE)_COMPLETE$/);
    expect(TemplateBody).toContain(zips[0]);
    for (const name of zips) {
      const uploaded = Buffer.from(await (await download(place + name)).arrayBuffer());
      expect(uploaded.equals(readFileSync(path(`keyturn.out/${name}`))), name).toBe(true);
    }
    return place;
  }

  // moto does not check the signature, but treats a request without one as a stranger's.
  const download = (object) =>
    fetch(`${moto.clientConfig.endpoint}/${object}`, {
      headers: { authorization: 'AWS4-HMAC-SHA256 Credential=moto/20260101/us-east-1/s3/aws4_request' },
    });

  describeWith('opentofu', 'the Terraform example', (bin) => {
    async function applied(stackName) {
      const project = await synthesized(stackName);
      const { path, sh } = project;
      cpSync('examples/terraform/stack/main.tf', path('main.tf'));
      // For a bucket's tags, the provider puts the account's id before the host. As the proxy, moto gets those calls too.
      const proxy = { HTTP_PROXY: moto.clientConfig.endpoint, NO_PROXY: '127.0.0.1/32' };
      const env = { ...project.env, ...proxy, TF_CLI_CONFIG_FILE: offlineSettings(path), TF_CLI_ARGS: '-no-color' };
      await sh(code('tofu apply'), { env, bins: [bin], input: 'yes\n' });
      return { ...project, env };
    }

    it('uploads and deploys, and marks the zips to be kept through an update', async () => {
      const project = await applied('ByTofu');
      await expectDeployed('ByTofu', project);
      const { resources } = JSON.parse(project.read('terraform.tfstate'));
      const { instances } = resources.find(({ type, name }) => type === 'aws_s3_object' && name === 'code');
      expect(instances).toMatchObject(project.zips.map((index_key) => ({ index_key, create_before_destroy: true })));
    });

    // Each run of the provider takes many seconds, so this runs only on request.
    it.runIf(process.env.KEYTURN_TERRAFORM_LIFE)(
      'deletes an old zip only after an update, and all at destroy',
      async () => {
        const project = await applied('Updated');
        const { path, sh, zips, env } = project;
        const [old] = zips.splice(0, 1, `${'0'.repeat(64)}.zip`);
        renameSync(path(`keyturn.out/${old}`), path(`keyturn.out/${zips[0]}`));
        project.save();
        const log = await sh('tofu apply -auto-approve', { env, bins: [bin] });
        const place = await expectDeployed('Updated', project);
        const [, afterUpdate] = log.split('aws_cloudformation_stack.keyturn: Modifications complete');
        expect(afterUpdate).toContain(`aws_s3_object.code["${old}"]: Destroying`);
        expect((await download(place + old)).status).toBe(404);

        const destroyed = await sh('tofu destroy -auto-approve', { env, bins: [bin] });
        const [, afterStack] = destroyed.split('aws_cloudformation_stack.keyturn: Destruction complete');
        expect(afterStack).toContain('aws_s3_bucket.code: Destruction complete');
      },
    );
  });

  it.skipIf(!onPath('aws'))('the AWS CLI uploads and deploys (needs "aws" on the PATH)', async () => {
    const project = await synthesized('Keyturn');
    await fetch(`${moto.clientConfig.endpoint}/mine`, { method: 'PUT' });
    // moto understands the URL of the uploaded template only if its host is "localhost".
    const env = { ...sdkEnvironment(moto.clientConfig.endpoint.replace('127.0.0.1', 'localhost')), BUCKET: 'mine' };
    await project.sh(code('aws cloudformation deploy'), { env });
    expect(await expectDeployed('Keyturn', project)).toBe('mine/code/');
  });

  it.skipIf(!onPath('aws'))('the AWS CLI stores the two logins (needs "aws" on the PATH)', async () => {
    const { path, sh } = readerFolder();
    const client = new SecretsManagerClient(moto.clientConfig);
    const files = { 'admin.json': 'keyturn/orders/admin', 'login.json': 'keyturn/orders/users/app' };
    for (const [file, SecretId] of Object.entries(files)) {
      const login = JSON.stringify({ username: file, password: 'any' });
      writeFileSync(path(file), login);
      await sh(codeOf('docs/start-aws.md')(file), { env: sdkEnvironment(moto.clientConfig.endpoint) });
      expect((await client.send(new GetSecretValueCommand({ SecretId }))).SecretString).toBe(login);
    }
  });
});
