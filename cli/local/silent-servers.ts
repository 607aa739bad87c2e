/** Spares a run the wait for each credential of a server that does not answer. */
import { SECOND } from '../../shared/schema/duration.js';
import { hasCode, type KeyturnError } from '../../shared/schema/errors.js';
import type { Wrapper } from '../../shared/targets/wrap-target.js';

/** One time-out may be bad luck. When this many credentials in a row have had one, the server counts as silent. */
const SILENT_AFTER = 2;
const SILENT_FOR = 30 * SECOND;

interface Silence {
  /** The credentials that have timed out since the database last answered. */
  readonly timedOut: Set<string>;
  readonly error: KeyturnError;
  readonly until: number;
}

export class SilentServers {
  /** By the database's key. */
  private readonly silences = new Map<string, Silence>();

  /** On a silent server the credential's logins fail at once, unless `mustTry` says that there is too much at stake. */
  wrapperFor(id: string, mustTry: () => boolean): Wrapper {
    const database = id.replace(/\/.*/s, '');
    return async (call) => {
      const [started, silence] = [Date.now(), this.silences.get(database)];
      if (silence && silence.timedOut.size >= SILENT_AFTER && silence.until > started && !mustTry())
        throw silence.error;
      try {
        const result = await call();
        this.silences.delete(database);
        return result;
      } catch (error) {
        // A server that refuses the connection costs no time, so each credential may as well try it.
        if (hasCode(error, 'database-unreachable') && Date.now() - started > SECOND) {
          const timedOut = new Set(this.silences.get(database)?.timedOut).add(id);
          this.silences.set(database, { timedOut, error, until: Date.now() + SILENT_FOR });
        }
        throw error;
      }
    };
  }
}
