/** The command's exit statuses, and the codes of its errors. */
import { ConfigError } from '../shared/schema/config-file.js';
import { KeyturnError, type FailureCode } from '../shared/schema/errors.js';

/** A failure code, or one that only the command has. `failed` is for whatever has no code of its own. */
export type ErrorCode = FailureCode | 'usage' | 'config-invalid' | 'paused' | 'in-grace-period' | 'failed';

/** Wrong usage or config. It ends the command with the status `usage`. */
export class UsageError extends Error {}

export const EXIT = { done: 0, failed: 1, usage: 2, found: 3, interrupted: 130 } as const;

export function codeOf(error: unknown): ErrorCode {
  if (error instanceof KeyturnError) return error.code;
  return error instanceof UsageError ? 'usage' : error instanceof ConfigError ? 'config-invalid' : 'failed';
}

export function statusFor(error: unknown): number {
  return error instanceof UsageError || error instanceof ConfigError ? EXIT.usage : EXIT.failed;
}

export function worstOf(statuses: number[]): number {
  return (
    [EXIT.interrupted, EXIT.failed, EXIT.usage, EXIT.found].find((status) => statuses.includes(status)) ?? EXIT.done
  );
}
