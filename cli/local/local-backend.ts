/** Runs the core in this process, against the config's databases and its store. */
import { randomUUID } from 'node:crypto';
import { dirname, resolve } from 'node:path';
import { bringUpToDate, DecodedEntry, diagnoseUnsaved, reconcile, type Answer } from '../../shared/core/index.js';
import type { Publisher } from '../../shared/job/ports.js';
import { systemClock } from '../../shared/job/system.js';
import type { StoreConfig } from '../../shared/schema/config-store.js';
import type { Config } from '../../shared/schema/config.js';
import { DAY } from '../../shared/schema/duration.js';
import { explain } from '../../shared/schema/errors.js';
import { isReset, type Command } from '../../shared/schema/job.js';
import { conceal } from '../../shared/schema/outside-text.js';
import type { Backend } from '../backend.js';
import { UsageError } from '../exit.js';
import { environmentWithout, privateVariablesOf } from '../environment.js';
import { importedText } from '../imported-text.js';
import { osRequester } from '../requester.js';
import { databaseOf } from './definitions.js';
import { checkDeliveredFiles } from './delivered-files.js';
import { deliver } from './delivery.js';
import type { DocumentPorts } from './document-ports.js';
import { FileConsumers } from './file-consumers.js';
import { localMemberships } from './local-memberships.js';
import { LocalStore } from './local-store.js';
import { IN_EVENT, onEventPublisher } from './on-event.js';
import { outwait } from './outwait.js';
import { localParallelism } from './parallelism.js';
import { runReloads } from './reloads.js';
import { RemovedUsers } from './removed-users.js';
import { keysIn, storeKey } from './stored-keys.js';

export function openLocalStore(config: Config, storeConfig: StoreConfig, file: string) {
  const [folder, env] = [dirname(resolve(file)), environmentWithout(privateVariablesOf(config))];
  const onEvent = onEventPublisher(config.onEvent, folder, env);
  const later: Publisher = { ...onEvent, publish: () => Promise.resolve('later') };
  const publisher = config.onEvent === undefined ? onEvent : later;
  return { store: new LocalStore(config, storeConfig, file, publisher, new FileConsumers(folder, env)), onEvent };
}

export function localBackend(config: Config, storeConfig: StoreConfig, file: string): Backend {
  const { store, onEvent } = openLocalStore(config, storeConfig, file);
  checkDeliveredFiles(config, file, store);
  const { documents, files } = store;
  const removed = new RemovedUsers(store);

  /** `doctor` tries one write for all the credentials. */
  let writable: Promise<void> | undefined;
  let changing = 0;
  function uninterrupted<Result>(work: Promise<Result>): Promise<Result> {
    changing++;
    return work.finally(() => changing--);
  }

  async function carryOut(id: string, opened: DocumentPorts, command: Command): Promise<Answer> {
    const job = { cause: 'command', credential: id, commandId: randomUUID(), command } as const;
    await uninterrupted(reconcile(job, store.portsOf(id, opened, { isReset: isReset(job) }), Date.now() + DAY));
    return opened.state.journal.answers.at(-1) ?? { commandId: job.commandId, events: [], failures: [] };
  }

  async function change(id: string, work: (opened: DocumentPorts) => Promise<Answer>): Promise<Answer> {
    let isInGrace = false;
    const answer = await store.exclusively(id, (opened) =>
      work(opened).finally(() => (isInGrace = opened.state.cleanup.grace !== undefined)),
    );
    if (!isInGrace) return answer;
    // The change has been made, so it must be reported and announced even if the list of grace periods cannot be saved.
    return removed.watch(id).then(
      () => answer,
      (error: unknown) => {
        const { code, message } = explain(error);
        const failure = { lane: 'retire', code, message, since: Date.now(), attempts: 1 } as const;
        return { ...answer, failures: [...answer.failures, failure] };
      },
    );
  }

  function submit(id: string, command: Command, { waits } = { waits: true }): Promise<Answer> {
    if (!['settle', 'sessions', 'discover'].includes(command.kind)) refuseInEvent();
    const submitOnce = (each: Command) => change(id, (opened) => carryOut(id, opened, each));
    const mayRotate = command.kind === 'request' || command.kind === 'apply';
    return mayRotate && waits ? outwait(command, submitOnce) : submitOnce(command);
  }

  return {
    kind: 'local',
    privateVariables: privateVariablesOf(config),
    isMidChange: () => changing > 0,
    parallel: () => Promise.resolve(localParallelism(config, store.definitions)),
    requester: () => Promise.resolve(osRequester()),
    databases: new Map(Object.entries(config.databases).map(([key, database]) => [key, databaseOf(database)])),
    listLogins: (database) => store.listLogins(database),
    credentials: () => Promise.resolve([...store.definitions.keys()]),
    async entry(id) {
      const entry = new DecodedEntry((await store.open(id)).entry, systemClock);
      bringUpToDate(entry);
      return entry;
    },
    submit,
    async deliver(id, options) {
      if (config.onEvent === undefined || process.env[IN_EVENT]) return [];
      return deliver(store, { ...onEvent, publish: (event) => uninterrupted(onEvent.publish(event)) }, id, options);
    },
    reload: async (id, options) => (process.env[IN_EVENT] ? undefined : runReloads(store, id, options)),
    files,
    removed: {
      list: () => removed.list(),
      retire: (id) => (refuseInEvent(), uninterrupted(removed.retire(id))),
      prune: () => removed.prune(),
    },
    importKey: (name, text) => storeKey(documents, config, name, text),
    memberships: localMemberships({
      ...{ config, documents, publisher: onEvent, owner: store.owner },
      exclusively: (key, work) => (refuseInEvent(), documents.exclusively(key, work)),
      adminOf: (membership) => ('proxmox' in membership ? keysIn(documents) : store.adminOf(membership.member)),
    }),
    read: async (id, version = 'current') => (await store.open(id)).version(version),
    async diagnose(id) {
      try {
        await (writable ??= documents.proveWritable());
        const opened = await store.open(id);
        // If refused logins can lock the account, run `doctor` as a job that saves its state, so that a refusal counts.
        if (opened.state.lockout) return (await submit(id, { kind: 'doctor' })).findings ?? [];
        return await store.asJob(id, () => diagnoseUnsaved(id, store.portsOf(id, opened)));
      } catch (error) {
        if (error instanceof UsageError) throw error;
        return [{ check: 'store', result: 'failed', detail: explain(error).message }];
      }
    },
    import(id, value, attribution) {
      refuseInEvent();
      return change(id, async (opened) => {
        const { definition } = opened.entry;
        if (!definition) throw new UsageError(`${file} has no credential ${id}.`);
        const target = await store.targetOf(definition);
        const login = { username: value.username ?? target.username, password: conceal(value.password) };
        if (![target.username, ...(target.aliases ?? [])].includes(login.username))
          throw new UsageError(`The credential is for another user than the declared "${target.username}".`);
        // Try the password before storing it, so that a wrong one leaves nothing in the store.
        if ((await target.login(login)) === 'refused')
          throw new Error(`The database refuses that password for "${login.username}", so it was not imported.`);
        const text = importedText(opened.version('current')?.text, value.fields, login, target.coordinates, definition);
        const versionId = randomUUID();
        await opened.store.stage(id, { id: versionId, text });
        return carryOut(id, opened, { kind: 'import', versionId, ...attribution });
      });
    },
  };
}

function refuseInEvent(): void {
  if (process.env[IN_EVENT])
    throw new UsageError('A reload or onEvent command may only read: use get, run, status or history.');
}
