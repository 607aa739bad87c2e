/**
 * What Keyturn does about each failure. The codes are public: `Rotation Failed` carries them.
 *
 * - `never`: someone must act. The next schedule, request or deploy tries again.
 * - `backoff`: reported, and retried with growing pauses.
 * - `quiet`: retried likewise, and reported only if it lasts.
 */
export const FAILURES = {
  'access-denied': 'backoff',
  'admin-refused': 'quiet',
  'admin-required': 'never',
  'admin-secret-invalid': 'never',
  'already-owned': 'never',
  'aws-unavailable': 'backoff',
  'credential-unknown': 'never',
  'database-busy': 'backoff',
  'database-read-only': 'backoff',
  'database-unreachable': 'backoff',
  'definition-invalid': 'never',
  'format-unknown': 'never',
  internal: 'backoff',
  'lease-lost': 'quiet',
  'login-denied': 'never',
  'out-of-time': 'quiet',
  'password-refused': 'never',
  'password-rejected': 'never',
  'password-unchecked': 'never',
  'privilege-missing': 'never',
  'publish-failed': 'backoff',
  'repair-limit': 'never',
  'request-invalid': 'never',
  'secret-invalid': 'never',
  'secret-missing': 'never',
  'secret-not-rotatable': 'never',
  'secret-unsettled': 'quiet',
  throttled: 'quiet',
  'tls-failed': 'never',
  'user-disabled': 'never',
  'user-missing': 'never',
  'verification-failed': 'never',
  'version-limit': 'backoff',
} as const satisfies Record<string, 'never' | 'backoff' | 'quiet'>;

export type FailureCode = keyof typeof FAILURES;

/** A failure whose message names the cause and the remedy, and holds no password. */
export class KeyturnError extends Error {
  override readonly name = 'KeyturnError';

  constructor(
    readonly code: FailureCode,
    message: string,
  ) {
    super(message);
  }
}

export function hasCode(error: unknown, ...codes: FailureCode[]): error is KeyturnError {
  return error instanceof KeyturnError && codes.includes(error.code);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
