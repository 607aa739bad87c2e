/** The names that the manual's snippets use without declaring them, with their real types. */

/** By type. A snippet may declare its own variable of the same name. */
const VARIABLES = {
  "import('keyturn').Rotator": 'rotator',
  "import('keyturn').Database": 'database orders',
  "import('keyturn').DatabaseSource": 'source',
  "import('keyturn').Credential": 'app credential',
  "import('keyturn/client').CredentialCache": 'cache',
  "import('aws-cdk-lib').Stack": 'stack reportingStack serviceStack shopStack',
  "import('aws-cdk-lib/aws-ec2').IVpc": 'vpc',
  "import('aws-cdk-lib/aws-ec2').ISecurityGroup": 'databaseGroup',
  "import('aws-cdk-lib/aws-ec2').ISecurityGroup[]": 'securityGroups',
  "import('aws-cdk-lib/aws-ecs').ContainerImage": 'image',
  "import('aws-cdk-lib/aws-ecs').FargateService": 'service',
  "import('aws-cdk-lib/aws-ecs').TaskDefinition": 'taskDefinition',
  "import('aws-cdk-lib/aws-events').IEventBus": 'eventBus theirBus',
  "import('aws-cdk-lib/aws-events').IRuleTarget[]": 'targets',
  "import('aws-cdk-lib/aws-kms').IKey": 'encryptionKey',
  "import('aws-cdk-lib/aws-lambda').IFunction": 'fn',
  "import('aws-cdk-lib/aws-rds').DatabaseCluster": 'cluster',
  "import('aws-cdk-lib/aws-secretsmanager').ISecret":
    'secret adminSecret existingSecret keySecret masterSecret tokenSecret',
  "import('aws-cdk-lib/aws-sns').ITopic": 'topic',
  string: 'host instanceId projectId secretId url',
  // No package has the types of the MongoDB shell. The MongoDB tests send these two documents to a real server.
  '{ createRole(role: object): void; createUser(user: object): void }': 'db',
  '() => string': 'passwordPrompt',
};

export const GLOBALS = Object.entries(VARIABLES)
  .flatMap(([type, names]) => names.split(' ').map((name) => `declare const ${name}: ${type};`))
  .join('\n');

/** By module. Keyturn's own exports are not listed, since they are read from the package. */
export const IMPORTS = {
  'aws-cdk-lib': ['Duration', 'Lazy'],
  'aws-cdk-lib/aws-events': ['EventField', 'Rule', 'RuleTargetInput'],
  'aws-cdk-lib/aws-events-targets': ['SnsTopic'],
  'aws-cdk-lib/aws-iam': ['ArnPrincipal'],
  'aws-cdk-lib/aws-secretsmanager': ['Secret'],
  'node:fs': ['readFileSync'],
};

/** Each is added where a snippet has the pattern. */
export const WHOLE_MODULES = [
  [/\btargets\./, "import * as targets from 'aws-cdk-lib/aws-events-targets';"],
  [/\bpg\b/, "import pg from 'pg';"],
];

/** Pulumi's AWS provider is too large to install, so this stands in for the two resources that the manual uses. */
export const PULUMI_AWS = `
  import { CustomResource, type Input, type Output } from '@pulumi/pulumi';
  export declare namespace rds {
    class Cluster extends CustomResource {
      constructor(name: string, args: { engine: string; masterUsername: string; manageMasterUserPassword: boolean });
      arn: Output<string>;
    }
    class ClusterInstance extends CustomResource {
      constructor(name: string, args: { clusterIdentifier: Input<string>; engine: string; instanceClass: string });
    }
  }`;
