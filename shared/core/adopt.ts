/** Proves a new or changed definition, changing the password only if no stored one works. */
import type { Definition } from '../schema/definition.js';
import { hasCode, KeyturnError } from '../schema/errors.js';
import { noteVerified } from './announce.js';
import { claim } from './claim.js';
import { invalidSecret, readCurrent, readStored, type Stored } from './current.js';
import { fingerprintOf, triggerOf } from './digest.js';
import { beginFlight } from './flight.js';
import { promote } from './promote.js';
import { windClocks } from './requests.js';
import { rotate } from './rotate.js';
import type { Run, Site } from './run.js';
import { moveCoordinates } from './secret-value.js';
import { stage, type Staged } from './stage.js';
import { restartChecks } from './timetable.js';

export async function adopt(run: Run): Promise<void> {
  const { definition, state } = run;
  if (!definition || run.isAdopted) return;
  const secret = await run.ports.store.prepare(definition.secret, { create: definition.create });
  const site = await run.site(definition, secret);
  const claims = await claim(run, site);

  const outcome = await prove(run, site);

  // The map that comes with a first or a brand-new password has nothing older to replace.
  if (!state.adopted || outcome === 'changed') state.trigger = triggerOf(definition);
  state.adopted = { fingerprint: fingerprintOf(definition), secret, claims, coordinates: site.target.coordinates };
  windClocks(run, definition);
  restartChecks(run);
}

async function prove(run: Run, site: Site): Promise<'kept' | 'changed'> {
  const current = await readCurrent(run, site);
  const { id, value } = current;
  if (value.kind === 'invalid') throw invalidSecret(site, value);

  if (value.kind === 'blank') {
    const earlier = await earlierCredential(run, site);
    if (!earlier) return rotate(run, site, 'created').then(() => 'changed');
    await copy(run, site, current, {
      ...earlier,
      fields: relocated(run, site, { ...earlier.fields, ...value.fields }),
    });
    return 'kept';
  }

  if (id !== undefined && (await site.target.login(value.password)) === 'accepted') {
    const fields = relocated(run, site, value.fields);
    const moved = Object.keys(fields).some((key) => fields[key] !== value.fields[key]);
    if (moved) await copy(run, site, current, { password: value.password, fields });
    else noteVerified(run, site, id, run.state.verified && { reason: 'external' });
    return 'kept';
  }

  const missing = (await site.target.explainRefusal()) === 'user-missing';
  if (!missing && site.definition.onDrift !== 'repair') throw refused(site.definition, site.secret);
  await rotate(run, site, missing ? 'created' : 'drift');
  return 'changed';
}

/** A renamed construct brings a new, empty secret. The password in its old one still serves running consumers. */
async function earlierCredential(run: Run, site: Site): Promise<Staged | undefined> {
  const { verified } = run.state;
  if (!verified || verified.secret === site.secret || verified.username !== site.definition.username) return undefined;
  let stored: Stored;
  try {
    stored = await readStored(run, { ...site, secret: verified.secret }, 'current');
  } catch (error) {
    if (hasCode(error, 'secret-missing', 'access-denied')) return undefined;
    throw error;
  }
  const { value } = stored;
  return value.kind === 'credential' && (await site.target.login(value.password)) === 'accepted' ? value : undefined;
}

function relocated({ state }: Run, site: Site, fields: Staged['fields']): Staged['fields'] {
  return state.adopted ? moveCoordinates(fields, state.adopted.coordinates, site.target.coordinates) : fields;
}

/** Makes a version of a password that has just logged in. The database is not touched. */
async function copy(run: Run, site: Site, current: Stored, staged: Staged): Promise<void> {
  delete run.state.spare;
  const { flight } = await beginFlight(run, site, { reason: 'created', base: current.id });
  await stage(run, site, flight.versionId, staged);
  await promote(run, site, flight, staged);
}

function refused({ username }: Definition, secret: string): KeyturnError {
  return new KeyturnError(
    'password-refused',
    `The database refuses the password in secret ${secret} for "${username}", or has no such user. Store the working ` +
      'password there; or, with an admin, set onDrift: repair to have it replaced, or create: true for a new user.',
  );
}
