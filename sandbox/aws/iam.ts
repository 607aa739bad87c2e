import { ServiceError, type Permission } from './service.js';

export interface AccessRequest extends Permission {
  /** A role's ARN, or a service principal. */
  readonly principal: string;
  readonly identityPolicies: object[];
  readonly resourcePolicy: object | undefined;
}

/** Decides a request by the policies in it. The tests bring one; without, everything is allowed. */
export type PolicyEvaluator = (request: AccessRequest) => Promise<boolean>;

interface Role {
  readonly inline: Map<string, object>;
  readonly managed: Map<string, object>;
}

const LIMITS = { inline: 10_240, managed: 6144, managedCount: 10 };

/** The roles and policies that were deployed, with IAM's limits on their size. */
export class Iam {
  readonly roles = new Map<string, Role>();
  /** By the ARN of the queue or function. */
  readonly resourcePolicies = new Map<string, Map<string, object[]>>();
  /** Every request that was refused. */
  readonly denied: (Permission & { principal: string })[] = [];

  constructor(private readonly evaluate: PolicyEvaluator | undefined) {}

  /** By name or ARN. */
  role(id: string): Role {
    const name = id.split('/').at(-1) ?? id;
    const role = this.roles.get(name);
    if (!role) throw new ServiceError('NoSuchEntity', `The role ${name} does not exist.`);
    return role;
  }

  attach(roleId: string, kind: 'inline' | 'managed', name: string, document: object): void {
    const role = this.role(roleId);
    role[kind].set(name, document);
    const counted = kind === 'inline' ? [...role.inline.values()] : [document];
    const size = counted.reduce((sum, each) => sum + JSON.stringify(each).length, 0);
    if (size > LIMITS[kind] || role.managed.size > LIMITS.managedCount) {
      role[kind].delete(name);
      throw new ServiceError(
        'LimitExceeded',
        `The ${kind} policies of ${roleId} are over IAM's limit (${size} characters).`,
      );
    }
  }

  /** Returns what takes the statements away again. */
  addResourcePolicy(arn: string, name: string, statements: object[]): () => void {
    const policies = this.resourcePolicies.get(arn) ?? new Map<string, object[]>();
    this.resourcePolicies.set(arn, policies.set(name, statements));
    return () => void policies.delete(name);
  }

  async require(principal: string, permissions: Permission[]): Promise<void> {
    if (!this.evaluate) return;
    const role = principal.startsWith('arn:') ? this.role(principal) : undefined;
    const identityPolicies = role ? [...role.inline.values(), ...role.managed.values()] : [];
    for (const permission of permissions) {
      const Statement = [...(this.resourcePolicies.get(permission.resource)?.values() ?? [])].flat();
      const resourcePolicy = Statement.length > 0 ? { Version: '2012-10-17', Statement } : undefined;
      if (await this.evaluate({ ...permission, principal, identityPolicies, resourcePolicy })) continue;
      this.denied.push({ ...permission, principal });
      const { action, resource } = permission;
      throw new ServiceError(
        'AccessDeniedException',
        `User: ${principal} is not authorized to perform: ${action} on resource: ${resource}`,
      );
    }
  }
}
