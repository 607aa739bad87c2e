import { expect, it } from 'vitest';
import { jsonSchemas } from '../../scripts/json-schemas.js';
import { codeIn, readPage, rowsOf } from './markdown.js';

const SCHEMA = jsonSchemas()['config.schema.json'];
const REFERENCE = readPage('docs/configuration.md');

/** The path of every key, as in `databases.KEY.host`. The entries of a list add nothing to the path. */
function keysOf(schema, prefix = '') {
  if (typeof schema !== 'object') return [];
  const { properties = {}, additionalProperties, items, anyOf = [], oneOf = [] } = schema;
  return [
    ...Object.entries(properties).flatMap(([key, inner]) => [prefix + key, ...keysOf(inner, `${prefix}${key}.`)]),
    ...keysOf(additionalProperties, `${prefix}KEY.`),
    ...[items, ...anyOf, ...oneOf].flatMap((inner) => keysOf(inner, prefix)),
  ];
}

/**
 * A table's header says whose keys it lists: "Top-level key", or "Key in" and a path. The path of a part that several
 * sections have, such as `tls`, need not start at the top.
 */
function compare(page) {
  const listed = rowsOf(page).flatMap(({ header, cells }) => {
    const prefix = header === 'Top-level key' ? '' : /^Key in (.*)/.exec(header)?.[1].concat('.');
    return prefix === undefined ? [] : codeIn(cells[0]).map((key) => prefix + key);
  });
  const real = [...new Set(keysOf(SCHEMA))];
  const isShared = (name) => name.includes('.') && !Object.hasOwn(SCHEMA.properties, name.split('.')[0]);
  const means = (name, key) => key === name || (isShared(name) && key.endsWith(`.${name}`));
  // A row for `vpc.id` stands for `vpc` too.
  const isListed = (key) => listed.some((name) => means(name, key) || means(name.replace(/\.\w+$/, ''), key));
  return {
    missing: real.filter((key) => !isListed(key)),
    unknown: listed.filter((name) => !real.some((key) => means(name, key))),
  };
}

it('the reference lists every key of the config in its place, and no other', () => {
  expect(compare(REFERENCE)).toEqual({ missing: [], unknown: [] });
});

it('finds a key that is misspelt in the reference', () => {
  const page = readPage(REFERENCE.path, REFERENCE.text.replace('| `vpc.subnetIds`', '| `vpc.subnets`'));
  expect(compare(page)).toEqual({ missing: ['aws.vpc.subnetIds'], unknown: ['aws.vpc.subnets'] });
});
