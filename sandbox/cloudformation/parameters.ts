import type { Template } from './deployed-stack.js';

/**
 * Replaces each `Ref` to a parameter with its value. Like CloudFormation, it refuses a value that is missing, unknown or
 * not allowed. It knows only the type String, so a template that reads a bootstrap version from SSM is refused too.
 */
export function withParameters({ Parameters = {}, ...template }: Template, given: Record<string, string>): Template {
  const unknown = Object.keys(given).filter((name) => !(name in Parameters));
  if (unknown.length > 0) throw new Error(`Parameters: [${unknown.join(', ')}] do not exist in the template`);
  const values = new Map<unknown, string>();
  for (const [name, { Type, Default, AllowedPattern = '.*' }] of Object.entries(Parameters)) {
    const value = given[name] ?? Default;
    if (Type !== 'String') throw new Error(`${name}: the sandbox does not know parameters of the type ${Type}.`);
    if (value === undefined) throw new Error(`Parameters: [${name}] must have values`);
    if (!new RegExp(`^(?:${AllowedPattern})$`).test(value))
      throw new Error(`Parameter '${name}' must match pattern ${AllowedPattern}`);
    values.set(name, value);
  }
  const fill = (_: string, value: unknown) => values.get((value as { Ref?: unknown } | null)?.Ref) ?? value;
  return JSON.parse(JSON.stringify(template), fill) as Template;
}
