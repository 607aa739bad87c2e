/** Finds what a schema expects at a place in the data. */
import * as z from 'zod';

type Schema = z.core.$ZodType;

/** The schemas that a value may have to fit: without wrappers such as `optional`, and one for each choice of a union. */
export function choicesOf(schema: Schema): Schema[] {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodNullable || schema instanceof z.ZodDefault)
    return choicesOf(schema.unwrap());
  return schema instanceof z.ZodUnion ? schema.options.flatMap(choicesOf) : [schema];
}

/** The choices for what a value holds under a key or an index. Empty if the key is unknown. */
export function choicesAt(choices: Schema[], step: PropertyKey): Schema[] {
  return choices.flatMap((schema) => {
    if (schema instanceof z.ZodUnknown) return [schema];
    if (schema instanceof z.ZodRecord) return choicesOf(schema.valueType);
    if (schema instanceof z.ZodArray) return choicesOf(schema.element);
    const shape: z.core.$ZodShape = schema instanceof z.ZodObject ? schema.shape : {};
    const inner = Object.hasOwn(shape, step) ? shape[String(step)] : undefined;
    return inner ? choicesOf(inner) : [];
  });
}

/** The fixed keys of a section. Empty where the keys are names of the user's choice, as under `databases`. */
export function fixedKeys(choices: Schema[]): string[] {
  return choices.flatMap((schema) => (schema instanceof z.ZodObject ? Object.keys(schema.shape) : []));
}
