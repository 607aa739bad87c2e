import { digest } from '../../shared/job/digest.js';
import {
  decodeState,
  type Entry,
  type Ledger,
  type SecretStore,
  type State,
  type Version,
  type VersionName,
} from '../../shared/core/index.js';
import type { Consumer } from '../../shared/schema/consumers/index.js';
import type { Definition } from '../../shared/schema/definition.js';
import { printDocument, type Document } from './document.js';
import type { Writer } from './documents.js';

/**
 * Implements the core's store and ledger for one credential, on top of its document. The lock that the caller holds on
 * the document serves as the lease.
 */
export class DocumentPorts {
  private written: string;

  /** Without a `writer`, the document is read-only. `declared` is absent if the config no longer has the credential. */
  constructor(
    private document: Document,
    private readonly declared: { definition: Definition; consumers: Consumer[]; owner: Document['owner'] } | undefined,
    private readonly writer?: Writer,
  ) {
    this.written = writer ? printDocument(document) : '';
    if (!declared) return;
    const definition = digest(declared.definition);
    // After a failed apply, the next run gets a new revision and so starts afresh, as a new deploy of a stack would.
    const isNew = document.definition !== definition || decodeState(document.state).deploy?.status === 'failed';
    this.document = { ...document, definition, owner: declared.owner, revision: document.revision + Number(isNew) };
  }

  get entry(): Entry {
    const { revision, state } = this.document;
    const { definition, consumers = [] } = this.declared ?? {};
    return { definition, revision, state: structuredClone(state), consumers };
  }

  get state(): State {
    return decodeState(this.document.state);
  }

  version(name: VersionName): Version | undefined {
    const { labels, versions } = this.document;
    const id = typeof name === 'string' ? labels[name] : name.id;
    const text = id === undefined ? undefined : versions[id];
    return id === undefined || text === undefined ? undefined : { id, text };
  }

  readonly store: SecretStore = {
    versionsPerDay: Infinity,
    prepare: (secret) => Promise.resolve(secret),
    locate: (secret) => Promise.resolve(secret),
    read: (_, name) => Promise.resolve(this.version(name)),
    stage: async (_, { id, text }, { isOnlyCopy } = {}) => {
      const { labels, versions } = this.document;
      if (id in versions) return versions[id] === text ? 'staged' : 'exists';
      if (!isOnlyCopy) await this.writer?.validate(text);
      await this.write({ versions: { ...versions, [id]: text }, labels: { ...labels, pending: id } });
      return 'staged';
    },
    promote: async (_, id, from) => {
      if (this.document.labels.current !== from) return 'lost';
      await this.write({ labels: { current: id, previous: from } });
      return 'promoted';
    },
  };

  /** Claims are not stored. They are not needed, because a config that declares one user twice is refused. */
  readonly ledger: Ledger = {
    read: () => Promise.resolve(undefined),
    acquire: () => Promise.resolve({ kind: 'held', entry: this.entry }),
    confirm: async () => this.writer?.confirm(),
    save: (_, { state }) => this.write({ state: structuredClone(state) }),
    readClaim: () => Promise.resolve(undefined),
    swapClaim: () => Promise.resolve(true),
  };

  /** Saves the changes. The copy in memory is updated only if the write succeeds. */
  private async write(changes: Partial<Document>): Promise<void> {
    if (!this.writer) throw new Error('The document was opened for reading.');
    const next = { ...this.document, ...changes };
    const text = printDocument(next);
    if (text !== this.written) {
      this.written = '';
      await this.writer.put(text);
    }
    this.document = next;
    this.written = text;
  }
}
