/** What targets need from the command. Each part is loaded only by a run that uses it. */
import { awsServices } from '../../shared/aws/services.js';
import type { Services } from '../../shared/targets/services.js';

/** `folder` is the config's, and `env` is the environment without the admins' passwords. */
export function localServices(folder: string, env: NodeJS.ProcessEnv): Required<Omit<Services, 'spares'>> {
  return {
    ...awsServices({}),
    custom: async (database) => (await import('./custom-program.js')).customProgram(database, folder, env),
  };
}
