import { InvalidArgumentError } from 'commander';
import { parseDuration } from '../../shared/schema/duration.js';

/** Parses the value of an option that takes a duration, into milliseconds. */
export function duration(text: string): number {
  if (parseDuration(text) > 0) return parseDuration(text);
  throw new InvalidArgumentError('Give a duration such as 90s, 15m, 6h or 2d.');
}
