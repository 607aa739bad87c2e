/** A reset does not wait behind routine work. Here the job queue stands still, as if a whole fleet were ahead in it. */
import { expect, it } from 'vitest';
import { sdkEnvironment } from '../../sandbox/account.js';
import { ServiceError } from '../../sandbox/aws/service.js';
import { MINUTE } from '../../shared/schema/duration.js';
import { runCli } from '../support/cli.js';
import { Deployment, usePostgres } from '../support/deployment.js';

const server = usePostgres();
const resetByCommand = ({ sandbox }) =>
  runCli(['--stack', 'Keyturn', 'reset', 'orders/app'], { env: sdkEnvironment(sandbox.endpoint) });
const reasons = (service) => service.changes.map(({ reason }) => reason);

/** Waits only for the jobs that can start. */
async function request(service, action) {
  await service.post({ credential: 'orders/app', action });
  await service.sandbox.time.idle();
}

async function adopted() {
  const service = await Deployment.start(server);
  await service.adopt();
  await service.sandbox.advance(6 * MINUTE);
  service.events.length = 0;
  const mappingOf = (output) =>
    [...service.cloud.lambda.mappings.values()].find(({ queue }) => queue.url === service.sandbox.output(output));
  return { service, jobs: mappingOf('JobQueueUrl'), resets: mappingOf('ResetQueueUrl') };
}

it.each([
  ['an event', (service) => request(service, 'reset')],
  ['the command', resetByCommand],
])('a reset that %s asks for overtakes a waiting rotation', async (_, reset) => {
  const { service, jobs } = await adopted();
  jobs.maxConcurrency = 0;
  await request(service, 'rotate');
  await reset(service);
  await service.sandbox.time.idle();
  expect(reasons(service)).toEqual(['reset']);
  expect(await service.works()).toBe(true);
  expect(jobs.queue.messages.map(({ body }) => JSON.parse(body).action)).toContain('rotate');
});

it('a reset that must be tried again comes back through its own queue', async () => {
  const { service, jobs, resets } = await adopted();
  jobs.maxConcurrency = 0;
  const mend = service.on('UpdateItem', () => Promise.reject(new ServiceError('ValidationException', 'No.')), Infinity);
  await request(service, 'reset');
  mend();
  expect(reasons(service)).toEqual([]);
  const [{ visibleAt }] = resets.queue.messages;
  expect(visibleAt - service.sandbox.time.now()).toBeLessThan((resets.queue.visibilitySeconds * 1000) / 2);

  await service.sandbox.time.jumpTo(visibleAt);
  expect(reasons(service)).toEqual(['reset']);
});

it('the command resets through the job queue if its caller may use only that one', async () => {
  const { service, resets } = await adopted();
  service.cloud.gateway.interceptors.add((call, proceed) =>
    call.input.QueueUrl === resets.queue.url ? Promise.reject(new ServiceError('AccessDenied', 'No.', 403)) : proceed(),
  );
  expect(await resetByCommand(service)).toMatchObject({ status: 0 });
  expect(reasons(service)).toEqual(['reset']);
});
