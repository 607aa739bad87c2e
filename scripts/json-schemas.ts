import * as z from 'zod';
import { configSchema } from '../shared/schema/config.js';
import { eventSchema, rotationRequestedSchema } from '../shared/schema/events.js';

/**
 * The published JSON Schemas, by file name. The schema of events allows unknown fields, because later releases may add
 * some without changing `schemaVersion`.
 */
export function jsonSchemas(): Record<string, object> {
  const render = (title: string, schema: z.ZodType, override?: typeof allowExtensions) => ({
    title,
    ...z.toJSONSchema(schema, { io: 'input', target: 'draft-7', override }),
  });
  return {
    'config.schema.json': render('keyturn.yaml', configSchema, allowExtensions),
    'events.schema.json': render('An event that Keyturn publishes', eventSchema),
    'rotation-requested.schema.json': render('The detail of a Rotation Requested event', rotationRequestedSchema),
  };
}

/** Lets an editor accept the `x-` keys and the `${env:NAME}` that the config reader resolves before it checks the file. */
function allowExtensions({ jsonSchema }: { jsonSchema: z.core.JSONSchema.BaseSchema }): void {
  if (jsonSchema.additionalProperties === false) jsonSchema.patternProperties = { '^x-': {} };
  if (!jsonSchema.pattern && !jsonSchema.enum && jsonSchema.type !== 'boolean') return;
  const { type, pattern, enum: words } = jsonSchema;
  for (const key of ['type', 'pattern', 'enum']) delete jsonSchema[key];
  jsonSchema.anyOf = [
    { type, pattern, enum: words },
    { type: 'string', pattern: '\\$\\{env:' },
  ];
}
