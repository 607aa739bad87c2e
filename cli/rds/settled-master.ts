/** Looks at an RDS master again and again until it has settled. It changes nothing, and needs no stack. */
import { setTimeout } from 'node:timers/promises';
import { SECOND } from '../../shared/schema/duration.js';
import { FAILURES, hasCode, KeyturnError } from '../../shared/schema/errors.js';
import { span } from '../output.js';
import { inCallersWords } from './callers-words.js';
import { MasterLookout, type Look, type MasterOptions, type Sighting } from './master-lookout.js';

export interface SettleOptions extends MasterOptions {
  readonly timeout: number;
  readonly quietPeriod: number;
}

const FIRST_PAUSE = SECOND / 4;
const LONGEST_PAUSE = 10 * SECOND;
/** The service retries these, because it can wait for a person to put them right. A pipeline should hear of them now. */
const NEEDS_A_PERSON = [
  'access-denied',
  'database-failed',
  'database-missing',
  'database-read-only',
  'database-stopped',
] as const;

/** `onWait` is told what is being waited for, in words that follow "waiting for". */
export async function settledMaster(options: SettleOptions, onWait: (what: string) => void): Promise<Sighting> {
  const { kind, id, timeout, quietPeriod } = options;
  const end = Date.now() + timeout;
  const lookout = await MasterLookout.open(options);
  let steady: { key: string; since: number } | undefined;

  for (let count = 1, pause = FIRST_PAUSE; ; count++, pause = Math.min(pause * 1.5, LONGEST_PAUSE)) {
    const look = await lookout.look().catch((error: unknown) => afterFailure(error, count === 1));
    if ('awaited' in look) steady = undefined;
    else {
      // A database that has long been running, and that RDS is not at work on, has no rotation coming.
      if (count === 1 && !look.mayChange) return look;
      if (steady?.key !== look.key) steady = { key: look.key, since: Date.now() };
      else if (Date.now() - steady.since >= quietPeriod) return look;
    }

    const awaited =
      'awaited' in look ? look.awaited : `the master's secret to stay on one version for ${quietPeriod / SECOND}s`;
    if (Date.now() >= end) {
      throw new KeyturnError(
        'database-unsettled',
        `The ${kind} ${id} has not settled within ${span(timeout)}. Keyturn was still waiting for ${awaited}.`,
      );
    }
    onWait(awaited);
    const nextAt = Math.min(Date.now() + pause, end, steady ? steady.since + quietPeriod : Infinity);
    await setTimeout(Math.max(0, nextAt - Date.now()));
  }
}

/** Throws unless the failure may pass. If AWS fails the very first look, the likely cause is the caller's own setup. */
function afterFailure(error: unknown, isFirst: boolean): Look {
  if (!(error instanceof KeyturnError)) throw error;
  const { code, message } = inCallersWords(error);
  if (FAILURES[code] === 'never' || hasCode(error, ...NEEDS_A_PERSON) || (isFirst && code === 'aws-unavailable'))
    throw new KeyturnError(code, message);
  return { awaited: `this failure to pass: ${message.replace(/\.$/, '')}` };
}
