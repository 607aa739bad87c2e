import { ensurePostgres } from '../../sandbox/programs/programs.js';

export default function setup() {
  ensurePostgres();
}
