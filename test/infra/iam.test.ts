import { Stack } from 'aws-cdk-lib';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { describe, expect, it } from 'vitest';
import { Database, Rotator } from '../../infra/index.js';
import { resolve } from '../../sandbox/cloudformation/intrinsics.js';
import { Deployment, usePostgres } from '../support/deployment.js';
import { endpoint, newApp, resourcesOf, templateOf } from '../support/templates.js';

function fleet({ stacks, users, existing, props }) {
  const app = newApp({ '@aws-cdk/core:validateAgainstDefaultRules': false });
  const platform = new Stack(app, 'Platform');
  const rotator = new Rotator(platform, 'Rotator', props);
  const homes =
    stacks === 1 ? [platform] : Array.from({ length: stacks }, (_, index) => new Stack(app, `Team${index}`));
  for (const [index, stack] of homes.entries()) {
    const adminSecret = Secret.fromSecretNameV2(stack, 'Admin', `production/team-${index}/admin`);
    const database = new Database(stack, `db${index}`, {
      rotator,
      source: endpoint(stack, { host: `db${index}.example.com`, adminSecret }),
    });
    for (let user = 0; user < users; user++) {
      const secret = existing
        ? Secret.fromSecretNameV2(stack, `Secret${user}`, `production/team-${index}/user-${user}`)
        : undefined;
      database.addUser(`user${user}`, { secret });
    }
  }
  return [...new Set([platform, ...homes])];
}

/** Sizes as IAM counts them, with a long name for every reference. */
function expectWithinLimits(stacks) {
  const long = 'x'.repeat(130);
  const scope = {
    stackName: 'Platform',
    resource: () => ({ ref: long, attributes: { Arn: long } }),
    exported: () => long,
    output: () => long,
  };
  const templates = stacks.map(templateOf);
  const policies = (type) =>
    templates
      .flatMap((template) => resourcesOf(template, type))
      .filter(({ Properties }) => JSON.stringify(Properties.Roles).includes('Worker'));
  const sizes = (type) =>
    policies(type).map(({ Properties }) => JSON.stringify(resolve(Properties.PolicyDocument, scope)).length);
  expect(sizes('AWS::IAM::Policy').reduce((sum, size) => sum + size)).toBeLessThanOrEqual(10_240);
  expect(Math.max(0, ...sizes('AWS::IAM::ManagedPolicy'))).toBeLessThanOrEqual(6144);
  expect(sizes('AWS::IAM::ManagedPolicy').length).toBeLessThanOrEqual(10);
  const names = policies('AWS::IAM::Policy').map(({ Properties }) => Properties.PolicyName);
  expect(new Set(names).size).toBe(names.length);
  for (const template of templates) {
    expect(Object.keys(template.Resources).length).toBeLessThanOrEqual(500);
    expect(Object.keys(template.Outputs ?? {}).length).toBeLessThanOrEqual(200);
    expect(JSON.stringify(template, null, 1).length).toBeLessThan(1_000_000);
  }
  return templates;
}

describe("CloudFormation's and IAM's limits", () => {
  it.each([false, true])('hold 100 users in one stack (existing secrets: %s), with no alarm per user', (existing) => {
    const [template] = expectWithinLimits(fleet({ stacks: 1, users: 100, existing }));
    expect(resourcesOf(template, 'Custom::KeyturnCredential')).toHaveLength(100);
    expect(resourcesOf(template, 'AWS::CloudWatch::Alarm')).toHaveLength(3);
  });

  it.each([
    { stacks: 10, users: 100 },
    { stacks: 25, users: 40 },
    { stacks: 10, users: 100, existing: true, props: { secretNamePrefixes: ['production/'] } },
  ])('hold 1,000 users as %j', (shape) => {
    const templates = expectWithinLimits(fleet(shape));
    expect(templates.flatMap((template) => resourcesOf(template, 'Custom::KeyturnCredential'))).toHaveLength(1000);
  });

  it('are checked at synth, with the remedy', () => {
    expect(() => fleet({ stacks: 10, users: 100, existing: true })).toThrow('secretNamePrefixes');
  });
});

describe('the roles', () => {
  const server = usePostgres();

  it("allow nothing on other people's secrets, no write to the admin's, and no secret at all outside the worker", async () => {
    const service = await Deployment.start(server);
    service.expectsDenials = true;
    await service.adopt();
    const { secrets, iam, lambda } = service.cloud;
    secrets.create('app-payroll', '{}');
    secrets.create('theirs', '{}').tags = { 'keyturn:deployment': 'Other' };
    const may = (name, action, SecretId) => {
      const { role } = [...lambda.functions.values()].find((settings) => settings.name.includes(name));
      return iam.require(role, secrets.permissions(action, { SecretId })).then(
        () => true,
        () => false,
      );
    };
    expect([await may('Worker', 'PutSecretValue', 'app'), await may('Worker', 'GetSecretValue', 'admin')]).toEqual([
      true,
      true,
    ]);
    for (const refused of [
      ['Worker', 'GetSecretValue', 'app-payroll'],
      ['Worker', 'GetSecretValue', 'theirs'],
      ['Worker', 'TagResource', 'theirs'],
      ['Worker', 'PutSecretValue', 'admin'],
      ['Worker', 'DeleteSecret', 'app'],
      ['Dispatch', 'GetSecretValue', 'app'],
      ['Deploy', 'GetSecretValue', 'app'],
    ]) {
      expect(await may(...refused), refused.join(' ')).toBe(false);
    }
    const roles = service.sandbox.resources('AWS::IAM::Role');
    expect(roles.flatMap(({ properties }) => properties.ManagedPolicyArns ?? [])).toEqual([]);
  });
});
