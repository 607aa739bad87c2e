/** The worker's rights on secrets and keys, kept within IAM's limits for one role. */
import { Arn, ArnFormat, Names, Stack, Token } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import type { ISecret } from 'aws-cdk-lib/aws-secretsmanager';
import type { Construct, IDependable } from 'constructs';
import { DEPLOYMENT_TAG } from '../shared/schema/names.js';
import { acknowledgeWildcard } from './acknowledge.js';
import type { HandlerFunction } from './handler-function.js';
import { Misuse } from './misuse.js';

const ACTIONS = {
  read: ['secretsmanager:GetSecretValue'],
  rotate: [
    'secretsmanager:DescribeSecret',
    'secretsmanager:GetSecretValue',
    'secretsmanager:PutSecretValue',
    'secretsmanager:UpdateSecretVersionStage',
  ],
  create: ['secretsmanager:CreateSecret', 'secretsmanager:TagResource'],
  decrypt: ['kms:Decrypt'],
  encrypt: ['kms:Decrypt', 'kms:GenerateDataKey'],
};
type Right = keyof typeof ACTIONS;

/** Of the 10,240 characters that all of a role's inline policies may have, the rest is for the worker's own. */
const INLINE_BUDGET = 6500;
const MANAGED_POLICY_SIZE = 6144;
const MANAGED_POLICIES = 10;
const POLICY_OVERHEAD = 50;
/** Assumed for an ARN that is known only at deploy time, and for a partition, Region or account in one. */
const UNKNOWN_ARN_LENGTH = 190;
const UNKNOWN_PART_LENGTH = 15;

interface Bin {
  readonly policy: iam.Policy | iam.ManagedPolicy;
  readonly statements: Map<Right, iam.PolicyStatement>;
  size: number;
}

export class SecretAccess {
  private readonly bins = new Map<Stack, Bin[]>();
  private readonly granted = new Map<string, IDependable>();
  private inlineSize = 0;
  private managedCount = 0;

  constructor(
    private readonly worker: HandlerFunction,
    private readonly options: { deployment: string; prefixes: string[]; key: IKey | undefined },
  ) {
    const { deployment, prefixes, key } = options;
    const named = (prefix: string) => secretArn(worker, `${prefix}*`);
    worker.allow(ACTIONS.rotate, [named('')], { StringEquals: { [`aws:ResourceTag/${DEPLOYMENT_TAG}`]: deployment } });
    acknowledgeWildcard(worker.role, named(''), "Limited by a condition to the secrets that carry this rotator's tag.");
    if (key) worker.allow(ACTIONS.encrypt, [key.keyArn], viaSecretsManager(worker));
    if (prefixes.length === 0) return;
    worker.allow([...ACTIONS.rotate, ...ACTIONS.create], prefixes.map(named));
    for (const prefix of prefixes) {
      acknowledgeWildcard(worker.role, named(prefix), 'A prefix that the rotator was given.');
      this.inlineSize += lengthOf(named(prefix));
    }
  }

  /** Grants in the stack of `scope`, since the rotator's stack must not refer to it. Returns what to wait for. */
  grant(scope: Construct, secret: ISecret, use: 'read' | 'rotate' | 'create'): IDependable[] {
    const needs: [Right, string][] = [];
    const name = knownName(secret);
    const isOurs = !isForeign(scope, secret);
    if (!(isOurs && this.options.prefixes.some((prefix) => name?.startsWith(prefix)))) {
      const arn = secret.secretFullArn ?? `${secret.secretArn}-??????`;
      needs.push([use === 'read' ? 'read' : 'rotate', arn]);
      // A secret that does not exist yet has no suffix, and AWS does not say which form it then authorizes.
      if (use === 'create' && !secret.secretFullArn) {
        needs.push(['rotate', secret.secretArn], ['create', secret.secretArn], ['create', arn]);
      }
    }
    const key = secret.encryptionKey;
    if (key && key.keyArn !== this.options.key?.keyArn)
      needs.push([use === 'read' ? 'decrypt' : 'encrypt', key.keyArn]);
    return needs.map(([right, arn]) => this.add(scope, right, arn));
  }

  private add(scope: Construct, right: Right, arn: string): IDependable {
    const stack = Stack.of(scope);
    const id = [stack.node.addr, right, arn].join(' ');
    const known = this.granted.get(id);
    if (known) return known;

    const cost = (bin?: Bin) => lengthOf(arn) + (bin?.statements.has(right) ? 0 : statementLength(right));
    const fits = (bin: Bin) =>
      bin.policy instanceof iam.Policy
        ? this.inlineSize + cost(bin) <= INLINE_BUDGET
        : bin.size + cost(bin) <= MANAGED_POLICY_SIZE;
    const bin = this.bins.get(stack)?.find(fits) ?? this.openBin(scope, cost());
    if (bin.policy instanceof iam.Policy) this.inlineSize += cost(bin);
    bin.size += cost(bin);

    let statement = bin.statements.get(right);
    if (!statement) {
      const conditions = right === 'decrypt' || right === 'encrypt' ? viaSecretsManager(scope) : undefined;
      statement = new iam.PolicyStatement({ actions: ACTIONS[right], conditions });
      bin.statements.set(right, statement);
      bin.policy.addStatements(statement);
    }
    statement.addResources(arn);
    this.granted.set(id, bin.policy);
    return bin.policy;
  }

  private openBin(scope: Construct, need: number): Bin {
    const stack = Stack.of(scope);
    const bins = this.bins.get(stack) ?? [];
    const id = `${Names.uniqueId(this.worker)}Secrets`;
    const roles = [this.worker.role];
    let policy: Bin['policy'];
    if (bins.length === 0 && this.inlineSize + POLICY_OVERHEAD + need <= INLINE_BUDGET) {
      // The default name comes from the logical id, which two stacks share: one would overwrite the other's policy.
      policy = new iam.Policy(stack, id, { roles, policyName: `Secrets${stack.node.addr}` });
      this.inlineSize += POLICY_OVERHEAD;
    } else if (this.managedCount++ < MANAGED_POLICIES) {
      policy = new iam.ManagedPolicy(stack, `${id}Managed${bins.length}`, { roles });
    } else {
      throw new Misuse(
        scope,
        "the worker's role has no room for another secret. Give the Rotator secretNamePrefixes that cover your " +
          'existing secrets, or leave out "secret" so that Keyturn makes its own.',
      );
    }
    const bin = { policy, statements: new Map<Right, iam.PolicyStatement>(), size: POLICY_OVERHEAD };
    this.bins.set(stack, [...bins, bin]);
    return bin;
  }
}

/** What to call a secret in a definition. A partial ARN can be misread, so one in this account goes by its name. */
export function secretId(scope: Construct, secret: ISecret): string {
  return (
    secret.secretFullArn ?? (isForeign(scope, secret) ? secret.secretArn : (nameInArn(secret) ?? secret.secretName))
  );
}

export function secretArn(scope: Construct, name: string): string {
  const parts = {
    service: 'secretsmanager',
    resource: 'secret',
    resourceName: name,
    arnFormat: ArnFormat.COLON_RESOURCE_NAME,
  };
  return Arn.format(parts, Stack.of(scope));
}

export function viaSecretsManager(scope: Construct): iam.Conditions {
  return { StringEquals: { 'kms:ViaService': `secretsmanager.${Stack.of(scope).region}.amazonaws.com` } };
}

function isForeign(scope: Construct, { env }: ISecret): boolean {
  const { account, region } = Stack.of(scope);
  const differs = (theirs: string, ours: string) => !Token.isUnresolved(theirs) && theirs !== ours;
  return differs(env.account, account) || differs(env.region, region);
}

function nameInArn({ secretArn: arn }: ISecret): string | undefined {
  return arn.split(':secret:')[1];
}

function knownName(secret: ISecret): string | undefined {
  const name = nameInArn(secret);
  return Token.isUnresolved(name) ? undefined : name;
}

function lengthOf(arn: string): number {
  const name = arn.split(':secret:')[1];
  if (Token.isUnresolved(name ?? arn)) return UNKNOWN_ARN_LENGTH;
  return arn.replace(/\$\{Token\[[^\]]*\]\}/g, 'x'.repeat(UNKNOWN_PART_LENGTH)).length + '"",'.length;
}

function statementLength(right: Right): number {
  return (
    JSON.stringify({ Effect: 'Allow', Action: ACTIONS[right], Resource: [] }).length +
    (right.endsWith('crypt') ? 100 : 1)
  );
}
