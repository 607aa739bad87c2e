/** Has each consumer that reads the secret only as it starts restarted, once per change, and follows the rollout. */
import type { Consumer } from '../schema/consumer.js';
import { hasCode, KeyturnError } from '../schema/errors.js';
import type { Run } from './run.js';
import { consumerKey, staleConsumers } from './timetable.js';

export async function refreshConsumers(run: Run): Promise<void> {
  const { state, consumers } = run;
  const keys = consumers.map(consumerKey);
  state.rollouts = Object.fromEntries(Object.entries(state.rollouts).filter(([key]) => keys.includes(key)));
  const problems: unknown[] = [];
  for (const consumer of run.isAdopted ? staleConsumers(run) : []) {
    await refresh(run, consumer).catch((error: unknown) => problems.push(error));
  }
  // One that is merely slow must not hide one that has failed.
  if (problems.length > 0) throw problems.find((problem) => !hasCode(problem, 'rollout-stuck')) ?? problems[0];
}

async function refresh({ state, ports }: Run, consumer: Consumer): Promise<void> {
  const key = consumerKey(consumer);
  const known = state.rollouts[key];
  const rollout = known?.sequence === state.sequence ? known : { sequence: state.sequence, isDone: false };
  state.rollouts[key] = rollout;
  // Asked first, so that a rollout which began after the change counts, whether a job that died started it or a person.
  const progress = await ports.consumers.progress(consumer, state.changedAt ?? 0, rollout.id);
  rollout.isDone = progress.kind === 'done';
  if (rollout.isDone) return;
  if (progress.kind === 'not-started') rollout.id = await ports.consumers.refresh(consumer);

  const detail = 'detail' in progress ? progress.detail : 'it has just begun';
  const held = state.grace ? ' The old credential is not retired, and nothing is rotated, until then.' : '';
  throw new KeyturnError(
    progress.kind === 'failed' ? 'rollout-failed' : 'rollout-stuck',
    `The rollout of ${consumer.service} has not finished: ${detail}. Look at its events in ECS, and deploy it again.${held}`,
  );
}
