/** The ledger's record of a replaced version that still logs in. */
import { SECOND } from '../schema/duration.js';
import { DEFAULT_RETIRE_AFTER_SECONDS } from '../schema/fields.js';
import { DETAIL_TYPE } from '../schema/names.js';
import { owe } from './announce.js';
import { readStored } from './current.js';
import type { Kept } from './ports.js';
import type { Run, Site } from './run.js';
import { isSameLogin, type SecretValue } from './secret-value.js';
import { remember } from './state.js';

/** After a change that left only `kept` and `successor` working. */
export function passGrace(run: Run, site: Site, kept: string | undefined, successor: string): void {
  const { state, now } = run;
  const { grace } = state;
  delete state.failures.retire;
  if (grace && grace.versionId === kept) {
    grace.successor = successor;
    return;
  }
  delete state.grace;
  if (grace) {
    const { versionId, secret: secretArn } = grace;
    remember(state, { at: now, what: 'retired', versionId });
    owe(run, DETAIL_TYPE.retired, {
      secretArn,
      versionId,
      currentVersionId: successor,
      retiredAt: new Date(now).toISOString(),
    });
  }
  if (kept !== undefined) state.grace = { secret: site.secret, versionId: kept, successor, until: graceEnd(run, site) };
}

export function graceEnd({ now }: Run, { definition }: Site): number {
  return now + (definition.retireAfterSeconds ?? DEFAULT_RETIRE_AFTER_SECONDS) * SECOND;
}

export async function keptOf(
  run: Run,
  site: Site,
  id: string,
  value: Extract<SecretValue, { kind: 'credential' }>,
): Promise<Kept> {
  const { grace, spare } = run.state;
  const { username, password } = value;
  // After an attempt that did not land, nobody should rely on which password came last.
  if (!grace || spare || grace.secret !== site.secret) return { username, password, isNewest: false };
  const isNewest =
    id === grace.successor || isSameLogin(value, (await readStored(run, site, { id: grace.successor })).value);
  return { username, password, isNewest };
}
