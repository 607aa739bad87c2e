// This file runs in each instance's process, and does what Lambda's Node runtime does: it loads the handler once, and
// calls it for each event. It also replaces `Date`, so that the handler sees the sandbox's clock.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { setFlagsFromString } from 'node:v8';

let offset = 0;
const realNow = Date.now;
const now = () => realNow() + offset;
globalThis.Date = new Proxy(Date, {
  construct: (target, parts, newTarget) =>
    /** @type {object} */ (Reflect.construct(target, parts.length > 0 ? parts : [now()], newTarget)),
  get: (target, name) => (name === 'now' ? now : /** @type {unknown} */ (Reflect.get(target, name))),
});

const [file = '', name = ''] = (process.env._HANDLER ?? '').split('.');
/** @type {Promise<Record<string, (event: unknown, context: object) => Promise<unknown>>>} */
const loading = import(pathToFileURL(join(process.cwd(), `${file}.mjs`)).href);
// Do not optimise WebAssembly. The first `fetch` would start that, and it takes more time than an instance here ever
// gains from it. The flag is set late because, once any V8 flag is set, Node compiles its own modules afresh.
loading.then(() => setFlagsFromString('--liftoff-only')).catch(() => undefined);

/** @param {{event: unknown, context: object, offset: number, deadline: number}} invocation */
async function invoke({ event, context, deadline, ...clock }) {
  offset = clock.offset;
  try {
    const handler = (await loading)[name];
    if (!handler) throw new Error('Runtime.HandlerNotFound');
    if (handler.length > 2) throw new Error('Runtime.CallbackHandlerDeprecated');
    process.send?.({ result: await handler(event, { ...context, getRemainingTimeInMillis: () => deadline - now() }) });
  } catch (error) {
    process.send?.({ error: error instanceof Error ? (error.stack ?? error.message) : String(error) });
  }
}

process.on('message', (invocation) => void invoke(/** @type {Parameters<typeof invoke>[0]} */ (invocation)));
process.on('disconnect', () => process.exit());
