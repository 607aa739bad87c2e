/** `npm start`: a short story in the sandbox, in which every line is checked. */
import { runCommand } from '../lifetime.js';
import { Postgres } from '../programs/postgres.js';
import { Sandbox } from '../sandbox.js';
import { auroraScene } from './aurora-scene.js';
import { driftScene } from './drift-scene.js';
import { rotationScene } from './rotation-scene.js';
import { Stage } from './stage.js';
import { trafficScene } from './traffic-scene.js';

const SCENES = [rotationScene, driftScene, auroraScene, trafficScene];

await runCommand(
  async (defer) => {
    const postgres = await Postgres.start();
    defer(() => postgres.remove());
    const [{ server_version: version } = {}] = await postgres.query('SHOW server_version');
    console.log(
      `PostgreSQL ${String(version).split(' ')[0]} is running, with SCRAM and TLS. AWS is played by the sandbox.`,
    );

    const sandbox = await Sandbox.start();
    defer(() => sandbox.stop());
    const stage = new Stage(sandbox, postgres);
    for (const scene of SCENES) await scene(stage);
    console.log('\nEverything held.');
  },
  { interrupted: 130, of: () => 1 },
);
