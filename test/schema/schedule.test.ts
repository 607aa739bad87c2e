import { describe, expect, it } from 'vitest';
import { nextDue, scheduleProblem } from '../../shared/schema/schedule.js';

const next = (expression, after, timeZone) =>
  new Date(nextDue({ expression, timeZone }, Date.parse(after))).toISOString().slice(0, 16);

describe("a schedule, read as EventBridge Scheduler's", () => {
  it.each([
    ['rate(1 day)', '2027-01-02T00:00'],
    ['rate(90 minutes)', '2027-01-01T01:30'],
    ['cron(0 3 ? * 1 *)', '2027-01-03T03:00'],
    ['cron(0 3 ? * MON-WED *)', '2027-01-04T03:00'],
    ['cron(0 3 ? * SUN *)', '2027-01-03T03:00'],
    ['cron(0 3 ? * L *)', '2027-01-02T03:00'],
    ['cron(0 3 ? * 6L *)', '2027-01-29T03:00'],
    ['cron(0 3 ? * 3#2 *)', '2027-01-12T03:00'],
    ['cron(0 3 L FEB ? *)', '2027-02-28T03:00'],
    ['cron(0 3 3W * ? *)', '2027-01-04T03:00'],
    ['cron(5/20 * * * ? *)', '2027-01-01T00:05'],
    ['cron(0 0 1 1 ? 2029)', '2029-01-01T00:00'],
  ])('%s is next due at %s', (expression, expected) => {
    expect(scheduleProblem({ expression })).toBeUndefined();
    expect(next(expression, '2027-01-01T00:00Z')).toBe(expected);
  });

  it('follows summer time, and runs a repeated hour once', () => {
    expect(next('cron(0 3 * * ? *)', '2027-07-01T00:00Z', 'Europe/Berlin')).toBe('2027-07-01T01:00');
    const first = next('cron(30 2 * * ? *)', '2027-10-30T12:00Z', 'Europe/Berlin');
    expect(next('cron(30 2 * * ? *)', `${first}:01Z`, 'Europe/Berlin')).toBe('2027-11-01T01:30');
  });

  it.each([
    [{ expression: 'daily' }, 'not a schedule'],
    [{ expression: 'rate(0 days)' }, 'not a schedule'],
    [{ expression: 'cron(0 3 * * *)' }, 'write six'],
    [{ expression: 'cron(0 25 * * ? *)' }, 'not valid'],
    [{ expression: 'cron(0 3 30 2 ? *)' }, 'never fires'],
    [{ expression: 'rate(1 day)', timeZone: 'UTC' }, 'need a cron'],
    [{ expression: 'cron(0 3 * * ? *)', windowMinutes: 1.5 }, 'whole number of minutes'],
  ])('refuses %j', (schedule, words) => {
    expect(scheduleProblem(schedule)).toContain(words);
  });
});
