import { BaseSequencer } from 'vitest/node';

/** The files that take longest, in order. */
const LONGEST = [
  'targets/cut-clones',
  'targets/cut-connections',
  'cli/traffic',
  'service/traffic',
  'service/crashes',
  'service/rds-follow',
  'cli/memberships',
  'service/attaching',
  'custom/command',
  'cli/access',
  'service/rds-manage',
  'infra/outside-checks',
  'service/four-steps',
  'targets/replicas',
  'service/rds-switchover',
  'core/faults',
  'cli/stores',
  'core/dry-run',
  'trial/trial',
  'cli/local',
  'service/fleet',
  'kubernetes/cluster',
  'service/stack-life',
  'sandbox/commands',
];

/** Starts the longest files first, so that a run does not end with one of them working alone on one core. */
export class LongestFirst extends BaseSequencer {
  async sort(files) {
    const longest = LONGEST.flatMap((name) => files.filter(({ moduleId }) => moduleId.endsWith(`/${name}.test.ts`)));
    return [...new Set([...longest, ...(await super.sort(files))])];
  }
}
