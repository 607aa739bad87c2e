import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../../shared/schema/errors.js';
import type { Input } from '../aws/service.js';
import type { Cloud } from '../cloud.js';
import type { CustomResources } from './custom-resources.js';
import { references, resolve, type Scope } from './intrinsics.js';
import { RESOURCE_TYPES, type Deployed } from './resource-types.js';

export interface Template {
  readonly Description?: string;
  readonly Parameters?: Record<string, { Type: string; Default?: string; AllowedPattern?: string }>;
  readonly Resources?: Record<string, Declared>;
  readonly Outputs?: Record<string, { Value: unknown; Export?: { Name: unknown } }>;
}

interface Declared {
  readonly Type: string;
  readonly Properties?: Input;
  readonly DependsOn?: string | string[];
  readonly DeletionPolicy?: string;
}

export interface Resource extends Deployed {
  readonly logicalId: string;
  readonly declared: Declared;
  readonly name: string;
  readonly properties: Input;
}

const CLEAN_UP_ATTEMPTS = 3;

/**
 * One deployed stack. Like CloudFormation, it creates and updates resources in the order of their dependencies, deletes
 * the unwanted ones last, and rolls back to the previous template if a resource fails. After that failure it starts
 * on no other resource, and cancels the custom resources that are in flight.
 */
export class DeployedStack {
  /** The resources by logical id, in the order in which they were created or last updated. */
  readonly resources = new Map<string, Resource>();
  outputs: Record<string, string> = {};
  exports: Record<string, string> = {};
  /** The reason for each DELETE_FAILED event that did not stop its update. */
  readonly failedDeletes: string[] = [];
  /** What the stack had when it was deleted, or when its creation was rolled back. CloudFormation still lists these. */
  readonly formerResources: Resource[] = [];
  description: string | undefined;
  private last: { template: Template; assembly: string } = { template: {}, assembly: '' };
  private readonly replaced: Resource[] = [];
  private readonly scope: Scope;

  constructor(
    readonly name: string,
    private readonly cloud: Cloud,
    private readonly custom: CustomResources,
    /** Every stack in the account, by its name. */
    private readonly stacks: ReadonlyMap<string, DeployedStack>,
  ) {
    this.scope = {
      stackName: name,
      resource: (id) => this.resources.get(id),
      exported: (key) => this.others().find(({ exports }) => key in exports)?.exports[key],
      output: (other, key) => stacks.get(other)?.outputs[key],
    };
  }

  /** The CDK does not update a stack whose template is the one that it has. */
  has(template: Template): boolean {
    return isDeepStrictEqual(this.last.template, template);
  }

  async deploy(template: Template, assembly: string): Promise<void> {
    this.checkExports(Object.values(template.Outputs ?? {}).flatMap(({ Export }) => this.exportName(Export) ?? []));
    const { template: before } = this.last;
    try {
      await this.apply(template, assembly);
      this.setOutputs(template);
      this.last = { template, assembly };
    } catch (error) {
      await this.apply(this.last.template, this.last.assembly);
      throw new Error(`${this.name} was rolled back: ${messageOf(error)}`, { cause: error });
    } finally {
      await this.cleanUp(before);
    }
  }

  private others(): DeployedStack[] {
    return [...this.stacks.values()].filter((stack) => stack !== this);
  }

  private exportName(declared: { Name: unknown } | undefined): string | undefined {
    return declared && String(resolve(declared.Name, this.scope));
  }

  private importerOf(name: string): string | undefined {
    const use = JSON.stringify({ 'Fn::ImportValue': name });
    return this.others().find(({ last }) => JSON.stringify(last.template).includes(use))?.name;
  }

  private checkExports(names: string[]): void {
    for (const name of names) {
      const other = this.others().find(({ exports }) => name in exports);
      if (other) throw new Error(`Export with name ${name} is already exported by stack ${other.name}.`);
    }
    for (const name of Object.keys(this.exports)) {
      const importer = names.includes(name) ? undefined : this.importerOf(name);
      if (importer) throw new Error(`Cannot delete export ${name} as it is in use by ${importer}.`);
    }
  }

  private setOutputs({ Outputs = {} }: Template): void {
    const [outputs, exports]: [Record<string, string>, Record<string, string>] = [{}, {}];
    for (const [key, { Value, Export }] of Object.entries(Outputs)) {
      const value = (outputs[key] = String(resolve(Value, this.scope)));
      const name = this.exportName(Export);
      if (name === undefined) continue;
      const importer = value === (this.exports[name] ?? value) ? undefined : this.importerOf(name);
      if (importer) throw new Error(`Cannot update export ${name} as it is in use by ${importer}.`);
      exports[name] = value;
    }
    Object.assign(this, { outputs, exports });
  }

  private async apply({ Resources = {}, Description }: Template, assembly: string): Promise<void> {
    this.description = Description ?? this.description;
    const started = new Map<string, Promise<void>>();
    const failed = new AbortController();
    setMaxListeners(0, failed.signal);
    const put = (id: string, declared: Declared) =>
      this.put(id, declared, assembly, failed.signal).catch((error: unknown) => {
        failed.abort(error);
        throw error;
      });
    const start = (id: string, path: string[] = []): Promise<void> => {
      const declared = Resources[id];
      if (path.includes(id))
        return Promise.reject(new Error(`Circular dependency between resources: ${path.join(', ')}`));
      if (!declared) return Promise.reject(new Error(`Unresolved resource dependency: ${id}`));
      const needs = [...[declared.DependsOn ?? []].flat(), ...references(declared.Properties)];
      const work =
        started.get(id) ?? Promise.all(needs.map((need) => start(need, [...path, id]))).then(() => put(id, declared));
      started.set(id, work);
      return work;
    };
    const results = await Promise.allSettled(Object.keys(Resources).map((id) => start(id)));
    failed.signal.throwIfAborted();
    const failure = results.find((result) => result.status === 'rejected');
    if (failure) throw failure.reason;
  }

  private async put(logicalId: string, declared: Declared, assembly: string, cancel: AbortSignal): Promise<void> {
    cancel.throwIfAborted();
    const properties = resolve(declared.Properties ?? {}, this.scope) as Input;
    const old = this.resources.get(logicalId);
    const record = (deployed: Deployed, name: string) => {
      this.resources.delete(logicalId);
      this.resources.set(logicalId, { ...deployed, logicalId, declared, name, properties });
    };
    if (old && isDeepStrictEqual(old.properties, properties)) return record(old, old.name);

    const { Type: type } = declared;
    if (!type.startsWith('Custom::')) {
      const put = RESOURCE_TYPES[type];
      if (!put) throw new Error(`${logicalId}: the sandbox does not know ${type}.`);
      const name = old?.name ?? `${this.name}-${logicalId.slice(0, 40)}-${randomBytes(4).toString('hex')}`;
      const placement = { cloud: this.cloud, name, assembly, isUpdate: old !== undefined };
      return record(await this.cloud.host.time.track(Promise.resolve(put(properties as never, placement))), name);
    }

    if (old && old.properties.ServiceToken !== properties.ServiceToken)
      throw new Error(`${logicalId}: Modifying service token is not allowed.`);
    const about = { stackName: this.name, ResourceType: type, LogicalResourceId: logicalId, properties };
    const change = {
      RequestType: old ? 'Update' : 'Create',
      PhysicalResourceId: old?.ref,
      oldProperties: old?.properties,
    } as const;
    const { Status, Reason, Data, PhysicalResourceId } = await this.custom.send({ ...about, ...change }, cancel);
    const remove = async () => {
      const reply = await this.custom.send({ ...about, RequestType: 'Delete', PhysicalResourceId });
      if (reply.Status !== 'SUCCESS') throw new Error(`${logicalId} could not be deleted: ${reply.Reason}`);
    };
    if (old && old.ref !== PhysicalResourceId) this.replaced.push(old);
    // Record the resource even if its handler failed, because the rollback must call the handler again: with a Delete
    // after a failed Create, and with an Update to the old properties after a failed Update.
    record({ ref: PhysicalResourceId, attributes: Data, remove }, logicalId);
    if (Status !== 'SUCCESS') throw new Error(`${logicalId}: ${Reason}`);
  }

  /** `before` has the resources that the stack had before this deploy. */
  private async cleanUp({ Resources: before = {} }: Template): Promise<void> {
    const wanted = this.last.template.Resources ?? {};
    for (const old of this.replaced.splice(0)) {
      if (this.resources.get(old.logicalId)?.ref !== old.ref) await this.remove(old);
    }
    for (const resource of [...this.resources.values()].reverse()) {
      if (resource.logicalId in wanted) continue;
      const { DeletionPolicy: policy } = resource.declared;
      const isRetained = policy === 'Retain' || (policy === 'RetainExceptOnCreate' && resource.logicalId in before);
      if (!isRetained) await this.remove(resource);
      this.resources.delete(resource.logicalId);
      if (!this.last.template.Resources) this.formerResources.push(resource);
    }
  }

  /** Only the deletion of a whole stack stops at a failed Delete. An update tries again, and then forgets the resource. */
  private async remove(resource: Resource): Promise<void> {
    const isUpdate = this.last.template.Resources !== undefined;
    for (let attempt = 0; attempt < CLEAN_UP_ATTEMPTS; attempt++) {
      try {
        await resource.remove?.();
        return;
      } catch (error) {
        if (!isUpdate) throw error;
        this.failedDeletes.push(messageOf(error));
      }
    }
  }
}
