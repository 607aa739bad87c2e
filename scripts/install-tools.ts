/** Installs the programs that `npm run test:full` and the benchmark need. */
import {
  CONDA_TOOLS,
  installJdbc,
  installMariaDb,
  installPgBouncer,
  installRecipePrograms,
  installTool,
  type Tool,
} from '../sandbox/programs/programs.js';

for (const tool of Object.keys(CONDA_TOOLS) as Tool[]) {
  if (installTool(tool)) continue;
  console.error(`Could not install ${tool}. It comes from conda-forge, and needs micromamba on the PATH.`);
  process.exitCode = 1;
}
if (!installMariaDb()) {
  console.error("Could not install MariaDB. It comes from the system's package manager.");
  process.exitCode = 1;
}
if (!installPgBouncer()) {
  console.error("Could not install PgBouncer. It comes from the system's package manager.");
  process.exitCode = 1;
}
if (!installJdbc())
  console.error("Could not install the JDBC drivers, which come from Debian's packages. Their tests are skipped.");
if (!installRecipePrograms()) {
  console.error("Could not install gpg, jq and curl. They come from the system's package manager.");
  process.exitCode = 1;
}
