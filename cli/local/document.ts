/** A credential's versions and its ledger record, as one JSON document. */
import * as z from 'zod';
import { decodeState, emptyStoredState, referencedVersions, type StoredState } from '../../shared/core/index.js';
import { damaged, parseVersioned } from './versioned.js';

const FORMAT = 1;

const label = z.string().optional();
const list = z.array(z.unknown());
const documentSchema = z
  .looseObject({
    format: z.literal(FORMAT),
    credential: z.string(),
    /** A digest of the definition at this `revision`. The definition itself is read from the config. */
    definition: z.string(),
    revision: z.int(),
    owner: z.object({ config: z.string(), account: z.string() }).optional(),
    labels: z.object({ current: label, pending: label, previous: label }),
    versions: z.record(z.string(), z.string()),
    state: z.looseObject({
      sequence: z.int(),
      requests: list,
      owed: list,
      history: list,
      finished: z.looseObject({}),
      failures: z.looseObject({}),
    }),
  })
  .refine(
    ({ labels, versions }) => Object.values(labels).every((id) => id === undefined || id in versions),
    'a label names no version',
  );

export interface Document {
  format: typeof FORMAT;
  credential: string;
  definition: string;
  revision: number;
  /** The config file that the credential belongs to, and the user and server that it last named. */
  owner?: { config: string; account: string } | undefined;
  labels: { current?: string | undefined; pending?: string | undefined; previous?: string | undefined };
  versions: Record<string, string>;
  state: StoredState;
}

/** Parses a stored document. If `text` is undefined, returns a new, empty one. */
export function parseDocument(text: string | undefined, credential: string, place: string): Document {
  if (text === undefined)
    return {
      format: FORMAT,
      credential,
      definition: '',
      revision: 0,
      labels: {},
      versions: {},
      state: emptyStoredState(),
    };
  const remedy = 'Restore it; or move it away, and import or reset the credential.';
  const data = parseVersioned(text, documentSchema, { format: FORMAT, place, remedy });
  if (data.credential !== credential) throw damaged(`it is not that of ${credential}`, { place, remedy });
  return { ...data, state: { ...emptyStoredState(), ...data.state } };
}

/**
 * Serialises the document. Versions that no label and no part of the state refers to are dropped, so that old passwords
 * are not left around to be stolen.
 */
export function printDocument(document: Document): string {
  const labelled = Object.values(document.labels);
  const areAllLabelled = Object.keys(document.versions).every((id) => labelled.includes(id));
  const named = areAllLabelled ? labelled : [...labelled, ...referencedVersions(decodeState(document.state))];
  const versions = Object.fromEntries(Object.entries(document.versions).filter(([id]) => named.includes(id)));
  return `${JSON.stringify({ ...document, versions, state: { ...document.state, answers: [] } }, null, 2)}\n`;
}
