/** One contract for every secret store, and one for the sandbox's Secrets Manager with moto as a second opinion. */
import { randomUUID } from 'node:crypto';
import { SecretsManager } from '@aws-sdk/client-secrets-manager';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { ServiceError } from '../../sandbox/aws/service.js';
import { Sandbox } from '../../sandbox/sandbox.js';
import { SecretsManagerStore } from '../../shared/aws/secrets-manager-store.js';
import { StagingPace } from '../../shared/aws/staging-pace.js';
import { systemClock, systemRandom } from '../../shared/job/system.js';
import { MemoryStore } from '../support/memory-ports.js';
import { startMoto } from '../support/moto.js';
import { describeWith } from '../support/tools.js';

const version = (text) => ({ id: randomUUID(), text });

function storeContract(open) {
  async function promoted(text) {
    const store = open();
    const secret = await store.prepare(randomUUID(), { create: true });
    const first = version(text);
    await store.stage(secret, first);
    await store.promote(secret, first.id, (await store.read(secret, 'current'))?.id);
    return { store, secret, first };
  }

  it('does not make the first staged version current', async () => {
    const store = open();
    const secret = await store.prepare(randomUUID(), { create: true });
    const staged = version('one');
    await store.stage(secret, staged);
    expect((await store.read(secret, 'current'))?.id).not.toBe(staged.id);
    expect(await store.read(secret, 'pending')).toEqual(staged);
  });

  it('is prepared again without a change', async () => {
    const { store, secret, first } = await promoted('one');
    expect(await store.prepare(secret, { create: true })).toBe(secret);
    expect(await store.read(secret, 'current')).toEqual(first);
  });

  it('promotes only from the version that is current', async () => {
    const { store, secret, first } = await promoted('one');
    const [second, third] = [version('two'), version('three')];
    expect([await store.stage(secret, second), await store.stage(secret, second)]).toEqual(['staged', 'staged']);
    expect(await store.promote(secret, second.id, first.id)).toBe('promoted');
    await store.stage(secret, third);
    expect(await store.promote(secret, third.id, first.id)).toBe('lost');
    expect([await store.read(secret, 'current'), await store.read(secret, 'previous')]).toEqual([second, first]);
  });

  it('tells a missing version from a missing secret', async () => {
    const { store, secret } = await promoted('one');
    expect(await store.read(secret, { id: randomUUID() })).toBeUndefined();
    await expect(store.read('absent', 'current')).rejects.toMatchObject({ code: 'secret-missing' });
    await expect(store.prepare('absent', { create: false })).rejects.toMatchObject({ code: 'secret-missing' });
  });
}

/** moto overwrites here, against AWS's documentation. */
function immutabilityContract(open) {
  it('never overwrites a version', async () => {
    const store = open();
    const secret = await store.prepare(randomUUID(), { create: true });
    const staged = version('one');
    await store.stage(secret, staged);
    expect(await store.stage(secret, { ...staged, text: 'two' })).toBe('exists');
    expect(await store.read(secret, { id: staged.id })).toEqual(staged);
  });
}

function serviceContract(client) {
  const code = (name) => ({ name });

  it('moves the labels as recorded from AWS', async () => {
    const { ARN: SecretId, VersionId: one } = await client().createSecret({ Name: randomUUID(), SecretString: '1' });
    const stages = async () => (await client().describeSecret({ SecretId })).VersionIdsToStages;
    const { VersionId: two } = await client().putSecretValue({
      SecretId,
      SecretString: '2',
      VersionStages: ['AWSPENDING'],
    });
    expect(await stages()).toEqual({ [one]: ['AWSCURRENT'], [two]: ['AWSPENDING'] });

    const move = { SecretId, VersionStage: 'AWSCURRENT', MoveToVersionId: two };
    await expect(client().updateSecretVersionStage(move)).rejects.toMatchObject(code('InvalidParameterException'));
    await client().updateSecretVersionStage({ ...move, RemoveFromVersionId: one });
    expect((await stages())[one]).toEqual(['AWSPREVIOUS']);
    expect((await stages())[two].sort()).toEqual(['AWSCURRENT', 'AWSPENDING']);
  });

  it('refuses reads that cannot be answered', async () => {
    const { ARN: SecretId, VersionId } = await client().createSecret({ Name: randomUUID(), SecretString: '1' });
    const read = (input) => expect(client().getSecretValue({ SecretId, ...input })).rejects;
    await read({ VersionStage: 'AWSPENDING' }).toMatchObject(code('ResourceNotFoundException'));
    await read({ VersionId, VersionStage: 'AWSPENDING' }).toMatchObject(code('InvalidRequestException'));
    await client().deleteSecret({ SecretId });
    await read({ VersionStage: 'AWSCURRENT' }).toMatchObject(code('InvalidRequestException'));
    expect((await client().describeSecret({ SecretId })).DeletedDate).toBeInstanceOf(Date);
  });
}

function useService(start) {
  const service = {
    client: () => new SecretsManager(service.server.clientConfig),
    open: (clock = systemClock) =>
      new SecretsManagerStore(service.client(), { deployment: 'Test', pace: new StagingPace(clock, systemRandom) }),
  };
  beforeAll(async () => void (service.server = await start()));
  afterAll(() => service.server?.stop());
  storeContract(service.open);
  serviceContract(service.client);
  return service;
}

describe('the store in memory', () => {
  storeContract(() => new MemoryStore());
  immutabilityContract(() => new MemoryStore());
});

describeWith('python', 'Secrets Manager, played by moto', (bin) => void useService(() => startMoto(bin)));

describe('Secrets Manager, played by the sandbox', () => {
  const service = useService(() => Sandbox.start());
  immutabilityContract(service.open);

  it.each([
    [{ OwningService: 'rds' }, 'managed by rds'],
    [{ RotationEnabled: true }, 'cancel-rotate-secret'],
    [{ PrimaryRegion: 'eu-west-1' }, 'is a replica'],
  ])('refuses a secret with %j', async (facts, words) => {
    const { name } = Object.assign(service.server.cloud.secrets.create(randomUUID(), '{}'), { facts });
    const failure = { code: 'secret-not-rotatable', message: expect.stringContaining(words) };
    await expect(service.open().prepare(name, { create: true })).rejects.toMatchObject(failure);
  });

  it('tries again when what it has just written is not found yet', async () => {
    const store = service.open();
    const secret = await store.prepare(randomUUID(), { create: true });
    const { interceptors } = service.server.cloud.gateway;
    let calls = 0;
    interceptors.add((_, proceed) =>
      calls++ % 2 === 0 ? Promise.reject(new ServiceError('ResourceNotFoundException', 'Not yet.')) : proceed(),
    );
    const staged = version('one');
    await store.stage(await store.prepare(secret, { create: false }), staged);
    const outcome = await store.promote(secret, staged.id, service.server.cloud.secrets.get(secret).get().id);
    interceptors.clear();
    expect([outcome, calls]).toEqual(['promoted', 6]);
  });

  it('holds staging back after a throttled write, and never a promotion or a password that is in use', async () => {
    const pauses = [];
    let now = 0;
    const store = service.open({ now: () => (now += 100), sleep: async (pause) => void pauses.push(pause) });
    const secret = await store.prepare(randomUUID(), { create: true });
    const { interceptors } = service.server.cloud.gateway;
    interceptors.add(() => Promise.reject(new ServiceError('ThrottlingException', 'Rate exceeded')));
    await expect(store.promote(secret, 'a', 'b')).rejects.toMatchObject({ code: 'throttled' });
    interceptors.clear();
    const staged = version('one');
    await store.stage(secret, version('live'), { isLive: true });
    expect(pauses).toEqual([]);
    await store.stage(secret, staged);
    await store.promote(secret, staged.id, (await store.read(secret, 'current')).id);
    expect(pauses).toHaveLength(1);
  });
});

it.each([
  [1, 23.5],
  [4, 5.875],
  [100, 2],
])('one of %i workers stages %d versions a second', async (workers, perSecond) => {
  let now = 0;
  const clock = { now: () => now, sleep: async (pause) => void (now += pause) };
  const pace = new StagingPace(clock, systemRandom, workers);
  for (let count = 0; count <= 8 * perSecond; count++) await pace.wait();
  expect(now).toBeCloseTo(8000);
});
