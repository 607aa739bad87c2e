import { readFileSync } from 'node:fs';
import Ajv from 'ajv';
import addFormats from 'ajv-formats';
import { expect, it } from 'vitest';
import { blocksIn, LANGUAGES } from './markdown.js';

const published = (name) => JSON.parse(readFileSync(`schemas/${name}.schema.json`, 'utf8'));
const EVENTS = published('events');
const REQUEST = published('rotation-requested');
const ajv = addFormats(new Ajv());

function check(text) {
  const data = JSON.parse(text);
  const type = data['detail-type'];
  if (Array.isArray(type)) checkPattern(type, data.detail ?? {});
  else if (type === 'Rotation Requested') checkAgainst(REQUEST, data.detail);
  else if (type !== undefined) checkAgainst(schemaOf(type), data);
}

function schemaOf(type) {
  const schema = (EVENTS.oneOf ?? EVENTS.anyOf).find(({ properties }) => properties['detail-type'].const === type);
  if (!schema) throw new Error(`There is no event ${type}.`);
  return schema;
}

function checkAgainst(schema, data) {
  if (!ajv.validate(schema, data)) throw new Error(ajv.errorsText());
}

/** An EventBridge pattern that names a field which the event lacks would never match. */
function checkPattern(types, detail) {
  for (const type of types) {
    const fields = Object.keys(schemaOf(type).properties.detail.properties);
    const unknown = Object.keys(detail).find((field) => !fields.includes(field));
    if (unknown) throw new Error(`${type} has no field ${unknown}.`);
  }
}

it.each(blocksIn(LANGUAGES.json).map(({ where, value }) => [where, value]))('%s is valid', (_, text) => check(text));

it.each([
  ['{ "a": 1, }', SyntaxError],
  ['{ "detail-type": "Credential Changed", "detail": {} }', /required property/],
  ['{ "detail-type": "Rotation Requested", "detail": {} }', /required property/],
  ['{ "detail-type": ["Password Changed"] }', /no event/],
  ['{ "detail-type": ["Credential Changed"], "detail": { "id": ["orders/app"] } }', /no field id/],
])('finds the mistake in %s', (text, refusal) => {
  expect(() => check(text)).toThrow(refusal);
});
