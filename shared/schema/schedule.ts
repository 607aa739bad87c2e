import { Cron } from 'croner';
import { DAY, HOUR, MINUTE } from './duration.js';
import { messageOf } from './errors.js';
import { quote } from './outside-text.js';

export const MANUAL = 'manual';
export const DEFAULT_SCHEDULE = 'rate(30 days)';

export interface Schedule {
  /** `rate(...)` or `cron(...)` as EventBridge Scheduler reads them, or `manual`. */
  readonly expression: string;
  readonly timeZone?: string | undefined;
  readonly windowMinutes?: number | undefined;
}

const RATE = /^rate\(([1-9]\d{0,6}) (minute|hour|day)s?\)$/;
const CRON = /^cron\((.*)\)$/;
const UNITS: Record<string, number> = { minute: MINUTE, hour: HOUR, day: DAY };
const CRON_FIELDS = 'cron(minute hour day-of-month month day-of-week year)';

/** The first time after `after` at which a rotation is due, if any. A rate counts from `anchor`. */
export function nextDue(schedule: Schedule, after: number, anchor = after): number | undefined {
  const period = ratePeriod(schedule.expression);
  if (period) return anchor + (Math.floor((after - anchor) / period) + 1) * period;
  const fields = cronFields(schedule.expression);
  return fields && cronOf(fields, schedule.timeZone).nextRun(new Date(after))?.getTime();
}

/**
 * Says why Keyturn cannot read a schedule, and how to correct it. Undefined if it can. This must go on accepting what it
 * accepts, because local stores' configs and stored definitions pass through it.
 */
export function scheduleProblem(schedule: Schedule): string | undefined {
  const { expression, timeZone, windowMinutes } = schedule;
  const fields = cronFields(expression);
  if (!fields) {
    if (expression !== MANUAL && !ratePeriod(expression)) {
      return `"${expression}" is not a schedule; use rate(N minutes|hours|days), ${CRON_FIELDS} or ${MANUAL}`;
    }
    const extra = timeZone !== undefined || windowMinutes !== undefined;
    return extra ? `a time zone and a window need a cron(...) schedule, not "${expression}"` : undefined;
  }
  if (
    windowMinutes !== undefined &&
    !(Number.isInteger(windowMinutes) && windowMinutes >= 1 && windowMinutes <= 1440)
  ) {
    return 'the window must be a whole number of minutes, from 1 minute to 24 hours';
  }
  return timeZoneProblem(timeZone) ?? cronProblem(expression, fields);
}

/**
 * Says why AWS would refuse a cron that Keyturn can read, and how to correct it. Only a stack's schedules need to pass
 * this. Undefined for an expression that `scheduleProblem` reports.
 */
export function awsCronProblem(expression: string): string | undefined {
  const fields = cronFields(expression);
  if (!fields || cronProblem(expression, fields)) return undefined;
  const remedy = awsCronRemedy(fields);
  return remedy && `AWS refuses "${expression}"; ${remedy}`;
}

/**
 * Warns of a cron whose last time has passed. That is not an error, because a config that names a year must still be
 * deployable after that year.
 */
export function scheduleWarning(schedule: Schedule, now = Date.now()): string | undefined {
  if (!cronFields(schedule.expression) || nextDue(schedule, now) !== undefined) return undefined;
  return `"${quote(schedule.expression, 100)}" will not fire again, so the password is no longer rotated. Write * as its year, or use ${MANUAL}.`;
}

/** Judged by the gap between the schedule's first two times. */
export function firesMoreThanHalfHourly(schedule: Schedule): boolean {
  const first = nextDue(schedule, 0);
  return first !== undefined && (nextDue(schedule, first) ?? Infinity) - first < HOUR / 2;
}

function timeZoneProblem(timeZone: string | undefined): string | undefined {
  if (timeZone === undefined) return undefined;
  try {
    if (/^[+-]/.test(new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone)) throw new RangeError();
    return undefined;
  } catch {
    return `"${timeZone}" is not a time zone; use an IANA name such as Europe/Berlin`;
  }
}

function cronProblem(expression: string, fields: string[]): string | undefined {
  if (fields.length !== 6) return `"${expression}" has ${fields.length} fields; write six: ${CRON_FIELDS}`;
  if ((fields[2] === '?') === (fields[4] === '?')) {
    return `"${expression}" needs "?" in exactly one of day-of-month and day-of-week, as in cron(0 3 ? * SUN *)`;
  }
  try {
    const first = cronOf(fields, undefined).nextRun(new Date('2020-01-01T00:00:00Z'));
    return first ? undefined : `"${expression}" never fires; check the day, month and year`;
  } catch (error) {
    return `"${expression}" is not valid (${messageOf(error)}); write ${CRON_FIELDS}`;
  }
}

function awsCronRemedy(fields: string[]): string | undefined {
  const [, , , , weekday = '', year = ''] = fields;
  // `cronProblem` has made sure that one day field is "?", so any second one is out of place.
  if (fields.join('').split('?').length > 2)
    return 'write "?" only as a whole day-of-month or day-of-week, and * elsewhere';
  if (weekday.includes('#') && !/^\w+#[1-5]$/.test(weekday))
    return 'with "#", give one weekday and one week from 1 to 5, as in TUE#2, or write FRIL for the last Friday';
  if (weekday.includes('+')) return 'it does not know "+", so remove it';
  const years = year.replace(/\/\d+/g, '').match(/\d+/g) ?? [];
  return years.some((each) => +each < 1970 || +each > 2199) ? 'use years from 1970 to 2199, or *' : undefined;
}

export function ratePeriod(expression: string): number | undefined {
  const [, count, unit = ''] = RATE.exec(expression) ?? [];
  return Number(count) * (UNITS[unit] ?? NaN) || undefined;
}

export function cronFields(expression: string): string[] | undefined {
  return CRON.exec(expression)?.[1]?.trim().split(/\s+/);
}

function cronOf(fields: string[], timeZone: string | undefined): Cron {
  // Make croner read a cron as EventBridge Scheduler does: a bare L in day-of-week is Saturday, Sunday is day 1, and a
  // step such as 0/15 is allowed.
  const pattern = fields.map((field, index) => (field === '?' ? '*' : index === 4 && field === 'L' ? '7' : field));
  return new Cron(['0', ...pattern].join(' '), {
    // UTC is given as an offset, because croner is much slower with a named time zone, even with "UTC".
    ...(timeZone === undefined ? { utcOffset: 0 } : { timezone: timeZone }),
    mode: '7-part',
    alternativeWeekdays: true,
    sloppyRanges: true,
  });
}
