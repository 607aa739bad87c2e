/** The recipes that read an Aurora master. The sandbox cannot create a cluster through RDS's API, so the test does. */
import { randomUUID } from 'node:crypto';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { transformSync } from 'esbuild';
import { expect, it } from 'vitest';
import { MINUTE } from '../../shared/schema/duration.js';
import { bareRds } from '../support/bare-rds.js';
import { blockUnder } from '../support/pages.js';
import { pathWithKeyturn, runProgram, tofuIn } from '../support/recipes.js';
import { usePostgres } from '../support/servers.js';
import { temporaryFolder } from '../support/temporary-folder.js';
import { describeWith } from '../support/tools.js';

const PAGE = 'aurora-master';
const server = usePostgres();

/** A cluster that is available, and whose master Aurora rotates after the command's first look. */
async function aboutToRotate() {
  const rds = await bareRds(server, { id: 'orders', createdAt: undefined });
  const [tooEarly, finalVersion] = [rds.current(), randomUUID()];
  rds.before('DescribeDBClusters', async (count) => {
    if (count !== 3) return;
    rds.database.rotate(finalVersion);
    await rds.sandbox.pass(MINUTE);
  });
  const env = { ...rds.env, PATH: pathWithKeyturn(`--quiet-period 1s --ca-file "${rds.caFile}"`) };
  return { rds, tooEarly, finalVersion, env };
}

describeWith('opentofu', 'OpenTofu', (bin) => {
  describeWith('terraform-providers', 'with the aws provider', (plugins) => {
    it('reads the final version of the master, and prints no password', async () => {
      expect(blockUnder(PAGE, 'Terraform and OpenTofu', 'hcl')).toBe(
        readFileSync('examples/terraform/aurora/master.tf', 'utf8'),
      );
      const { rds, tooEarly, finalVersion, env } = await aboutToRotate();
      const folder = temporaryFolder();
      cpSync('examples/terraform/aurora', folder, { recursive: true });
      writeFileSync(
        join(folder, 'master.tftest.hcl'),
        `provider "aws" {
           skip_credentials_validation = true
           skip_metadata_api_check     = true
           skip_requesting_account_id  = true
         }
         override_resource {
           target = aws_rds_cluster.orders
           values = { region = "us-east-1" }
         }
         override_resource { target = aws_rds_cluster_instance.orders }
         run "read" {
           assert {
             condition     = data.aws_secretsmanager_secret_version.master.version_id == "${finalVersion}"
             error_message = "It read another version."
           }
           assert {
             condition     = local.master.username == "${tooEarly.username}" && output.master_login == "accepted"
             error_message = "It did not get the master."
           }
         }`,
      );
      const tofu = tofuIn(folder, { bin, plugins, env });
      const output = await tofu('test', '-verbose');
      expect(output).toContain('1 passed, 0 failed');
      expect(output).toMatch(/secret_string += \(sensitive value\)/);
      expect(output).not.toContain(rds.current().password);
      expect(await server.db.accepts(tooEarly)).toBe(false);
    });
  });
});

/** Runs the recipe in a preview, an update and a second preview. A built-in resource stands for the instance. */
const PULUMI_PROGRAM = `
  const { writeFileSync } = require('node:fs');
  const pulumi = require('@pulumi/pulumi');
  const { settledMaster } = require('./settled-master.cjs');

  async function program() {
    const instance = new pulumi.CustomResource('pulumi:pulumi:StackReference', 'orders-1', { name: 'organization/shop/test' });
    return { masterPassword: settledMaster({ arn: pulumi.output(process.env.CLUSTER_ARN) }, [instance]).password };
  }
  (async () => {
    const stack = await pulumi.automation.LocalWorkspace.createOrSelectStack(
      { projectName: 'shop', stackName: 'test', program }, { workDir: '.' });
    const { stdout, stderr, outputs, changeSummary } = await stack[process.argv[2]]();
    console.log(stdout, stderr);
    writeFileSync('result.json', JSON.stringify({ outputs, changeSummary }));
  })();
`;

describeWith('pulumi', 'Pulumi', (bin) => {
  it('waits for nothing in the first preview, and then reads the final password as a secret', async () => {
    const { rds, tooEarly, env } = await aboutToRotate();
    const folder = temporaryFolder();
    const { code } = transformSync(blockUnder(PAGE, 'Pulumi', 'ts'), { loader: 'ts', format: 'cjs' });
    writeFileSync(join(folder, 'settled-master.cjs'), code);
    writeFileSync(join(folder, 'program.cjs'), PULUMI_PROGRAM);
    const offline = {
      PULUMI_HOME: join(folder, 'home'),
      PULUMI_BACKEND_URL: `file://${folder}`,
      PULUMI_CONFIG_PASSPHRASE: 'test',
      PULUMI_SKIP_UPDATE_CHECK: 'true',
      PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: 'true',
    };
    const own = {
      PATH: bin + delimiter + env.PATH,
      NODE_PATH: join(bin, '../node_modules') + delimiter + resolve('node_modules'),
      CLUSTER_ARN: rds.database.arn,
    };
    async function pulumi(operation) {
      const options = { cwd: folder, env: { ...process.env, ...env, ...offline, ...own } };
      const { status, output } = await runProgram(process.execPath, ['program.cjs', operation], options);
      expect(status, output).toBe(0);
      return { output, ...JSON.parse(readFileSync(join(folder, 'result.json'), 'utf8')) };
    }

    await pulumi('preview');
    expect(rds.calls).toEqual([]);

    const update = await pulumi('up');
    const { username, password } = rds.current();
    expect(update.outputs).toEqual({ masterPassword: { value: password, secret: true } });
    expect({
      tooEarly: await server.db.accepts(tooEarly),
      read: await server.db.accepts({ username, password }),
    }).toEqual({ tooEarly: false, read: true });

    const preview = await pulumi('preview');
    expect(Object.keys(preview.changeSummary)).toEqual(['same']);
    const state = readFileSync(join(folder, '.pulumi/stacks/shop/test.json'), 'utf8');
    expect(update.output + preview.output + state).not.toContain(password);
  });
});
