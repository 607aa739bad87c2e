/** Digests that are stored. Their inputs, and the order of those, are part of the format and must not change. */
import { digest } from '../../job/digest.js';
import { provedPartsOf } from '../../schema/definition-facts.js';
import type { Coordinates, Definition } from '../../schema/definition.js';

/** A job asks dozens of times for the fingerprint of one definition, which may hold a whole CA file. */
const fingerprints = new WeakMap<Definition, string>();

/** Changes when a definition must be proved again: another secret, user or way to the database. */
export function fingerprintOf(definition: Definition): string {
  const fingerprint = fingerprints.get(definition) ?? digest(provedPartsOf(definition));
  fingerprints.set(definition, fingerprint);
  return fingerprint;
}

/** The same for one `rotateWhenChanged` map in any key order. Absent for no map or an empty one. */
export function triggerOf({ rotateWhenChanged = {} }: Definition): string | undefined {
  const entries = Object.entries(rotateWhenChanged).sort(([a], [b]) => (a < b ? -1 : 1));
  return entries.length > 0 ? digest(entries) : undefined;
}

/** Changes when the provider reports another database, address or secret, so that the credential must be proved again. */
export function serverIdOf(target: {
  readonly account: string;
  readonly coordinates: Coordinates;
  readonly provider: { readonly incarnation: string; readonly secret?: string | undefined } | undefined;
}): string {
  return digest([target.provider?.incarnation, target.account, target.coordinates, target.provider?.secret]);
}

/** Changes when the next due time must be worked out anew. */
export function scheduleKey({ schedule }: Definition, isScheduledElsewhere: boolean): string {
  return digest([schedule.expression, schedule.timeZone, isScheduledElsewhere]);
}

export function requestKey({ action, requestId }: { action: 'rotate' | 'reset'; requestId: string }): string {
  return digest([action, requestId]);
}

/** An unused version serves the same definition and base only, and never a reset that came after it: it may have leaked too. */
export function reuseKeyOf(
  { definition, secret }: { readonly definition: Definition; readonly secret: string },
  { base, username }: { readonly base?: string | undefined; readonly username: string },
  resetKeys: string[],
): string {
  return digest([definition, secret, base, resetKeys, username]);
}
