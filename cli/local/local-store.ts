/** The credentials of a config with a local store. Opens each one's document, and builds the core's ports on it. */
import { dirname, resolve } from 'node:path';
import type { Ports, SecretStore, ServerLogin, Target } from '../../shared/core/index.js';
import type { Publisher } from '../../shared/job/ports.js';
import { loginIn, parseFields } from '../../shared/secret-format/value.js';
import { systemClock, systemRandom } from '../../shared/job/system.js';
import { declaredUsers } from '../../shared/schema/config-declarations.js';
import type { ReadConfig } from '../../shared/schema/config-file.js';
import type { StoreConfig } from '../../shared/schema/config-store.js';
import { defineUser } from '../../shared/schema/define.js';
import type { Definition } from '../../shared/schema/definition.js';
import { KeyturnError } from '../../shared/schema/errors.js';
import { targetFor } from '../../shared/targets/target-for.js';
import { wrapTarget, type Wrapper } from '../../shared/targets/wrap-target.js';
import { environmentWithout, privateVariablesOf } from '../environment.js';
import { consumersOf, localConsumers } from './consumers.js';
import { definitionsOf } from './definitions.js';
import { DocumentPorts } from './document-ports.js';
import { parseDocument } from './document.js';
import { keyOf, type Documents, type Writer } from './documents.js';
import { execDocuments } from './exec-documents.js';
import type { FileConsumers } from './file-consumers.js';
import { fileDocuments } from './file-documents.js';
import { configNameOf } from './config-name.js';
import { ownerFor, serverOf } from './ownership.js';
import { ServerRoom } from './server-room.js';
import { localServices } from './services.js';
import { SilentServers } from './silent-servers.js';
import { keysIn } from './stored-keys.js';

export class LocalStore {
  readonly definitions: Map<string, Definition>;
  readonly documents: Documents;
  /** What this config file is called in the store. */
  readonly owner: string;
  private readonly consumers: Ports['consumers'];
  readonly services: ReturnType<typeof localServices>;
  private readonly silentServers = new SilentServers();
  /** By the server's address. */
  private readonly rooms = new Map<string, ServerRoom>();

  constructor(
    readonly config: ReadConfig,
    store: StoreConfig,
    file: string,
    private readonly publisher: Publisher,
    readonly files: FileConsumers,
  ) {
    const folder = dirname(resolve(file));
    this.definitions = definitionsOf(config, file);
    this.documents = documentsOf(store, folder);
    this.owner = configNameOf(store, resolve(file), config.reading?.environment);
    this.consumers = localConsumers(config, folder, this.documents, files);
    this.services = localServices(folder, environmentWithout(privateVariablesOf(config)));
  }

  /** Throws if the document belongs to another config. Without a writer, it can only be read. */
  async open(id: string, writer?: Writer): Promise<DocumentPorts> {
    const document = parseDocument(await this.documents.get(keyOf(id)), id, this.documents.describe(keyOf(id)));
    const definition = this.definitions.get(id);
    if (!definition) return new DocumentPorts(document, undefined, writer);
    const owner = await ownerFor(document, this.owner, definition, () => this.targetOf(definition));
    return new DocumentPorts(document, { definition, consumers: consumersOf(this.config, id), owner }, writer);
  }

  exclusively<Result>(id: string, work: (opened: DocumentPorts) => Promise<Result>): Promise<Result> {
    return this.documents.exclusively(keyOf(id), async (writer) => {
      const opened = await this.open(id, writer);
      return this.asJob(id, () => work(opened));
    });
  }

  /** Runs work that shares the credential's server with the other jobs of this run. */
  asJob<Result>(id: string, work: () => Promise<Result>): Promise<Result> {
    return this.roomOf(this.definitions.get(id)).during(work);
  }

  portsOf(id: string, opened: DocumentPorts, { isReset = false } = {}): Ports {
    const { store, ledger } = opened;
    // A change that has begun may have left the stored password outdated.
    const mustTry = () => isReset || opened.state.change.open !== undefined;
    const declared = this.definitions.get(id);
    return {
      ...{ deployment: 'local', store, ledger, publisher: this.publisher, clock: systemClock, random: systemRandom },
      scheduler: 'unsupported',
      consumers: this.consumers,
      // Always use the server and the user that the config names, even if an open change remembers others.
      target: ({ username }) =>
        username === declared?.username
          ? this.sharedTargetOf(declared, mustTry)
          : Promise.reject(new KeyturnError('definition-invalid', `${id} no longer declares the user "${username}".`)),
    };
  }

  targetOf(definition: Definition): Promise<Target> {
    return targetFor(definition, this.adminOf(definition.id), new Map(), {
      ...this.services,
      spares: this.roomOf(definition).spares,
    });
  }

  /** The target for a job that may run beside others. */
  private async sharedTargetOf(definition: Definition, mustTry: () => boolean): Promise<Target> {
    const target = await this.targetOf(definition);
    const [unlessSilent, inTurn] = [
      this.silentServers.wrapperFor(definition.id, mustTry),
      this.roomOf(definition).wrapper(),
    ];
    const wrap: Wrapper = (call, discard) => inTurn(() => unlessSilent(call), discard);
    return { ...wrapTarget(target, wrap), explainRefusal: (options) => wrap(() => target.explainRefusal(options)) };
  }

  private roomOf(definition: Definition | undefined): ServerRoom {
    const server = definition ? serverOf(definition.database) : '';
    const room = this.rooms.get(server) ?? new ServerRoom();
    this.rooms.set(server, room);
    return room;
  }

  /** Undefined if the database has no admin. It need not have any user, so the target is that of a user who is made up. */
  async listLogins(databaseKey: string): Promise<ServerLogin[] | undefined> {
    const declared = this.config.databases[databaseKey];
    const [user] = declared?.admin ? declaredUsers(databaseKey, { ...declared, users: { '(discover)': {} } }) : [];
    if (!user) return undefined;
    const { listLogins } = await this.targetOf(defineUser(user).definition);
    return listLogins === 'unsupported' ? undefined : listLogins();
  }

  /** The admin of this credential's database: from the environment, another credential here, or Secrets Manager. */
  adminOf(id: string): Pick<SecretStore, 'read'> {
    const { admin, stackit } = this.config.databases[id.replace(/\/.*/s, '')] ?? {};
    if (stackit) return keysIn(this.documents);
    const { username, passwordEnv } = admin ?? {};
    return {
      read: async (secret, version) => {
        const declared = this.definitions.get(secret);
        if (declared) {
          const stored = (await this.open(secret)).version(version);
          const login = loginIn(parseFields(stored?.text ?? '') ?? {}, declared.secretKeys);
          return stored && { id: stored.id, text: JSON.stringify(login) };
        }
        if (passwordEnv === undefined) return (await import('./aws-admin.js')).readFromSecretsManager(secret, version);
        const password = process.env[passwordEnv];
        if (password) return { id: passwordEnv, text: JSON.stringify({ username, password }) };
        throw new KeyturnError(
          'admin-secret-invalid',
          `The variable ${passwordEnv} is not set. Put the password of "${username}" in it.`,
        );
      },
    };
  }
}

/** `folder` is the config's. */
export function documentsOf(store: StoreConfig, folder: string): Documents {
  return store.type === 'file'
    ? fileDocuments(resolve(folder, store.path ?? '.keyturn'))
    : execDocuments(store, folder);
}
