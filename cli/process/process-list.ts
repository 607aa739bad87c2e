/** The processes of this machine. Zombies are left out, since they stay for ever in a container that has no init process. */
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';

/** The ids of a process and of all its descendants. */
export function familyOf(pid: number): number[] {
  const all = parentsById();
  const found = new Set([pid]);
  // A set's iterator also visits what is added meanwhile.
  for (const member of found) for (const [id, parent] of all) if (parent === member) found.add(id);
  return [...found];
}

export function isAnyAlive(pids: number[]): boolean {
  const all = parentsById();
  return pids.some((pid) => all.has(pid));
}

/** For Linux only. */
export function liveProcesses() {
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .flatMap((name) => {
      try {
        const [state, parent, group, session] = readFileSync(`/proc/${name}/stat`, 'utf8')
          .replace(/^.*\) /s, '')
          .split(' ');
        if (state === 'Z') return [];
        return { id: Number(name), parent: Number(parent), group: Number(group), session: Number(session) };
      } catch {
        // It has just ended.
        return [];
      }
    });
}

/** Linux images often lack `ps`, and macOS has no /proc. */
function parentsById(): Map<number, number> {
  if (process.platform === 'linux') return new Map(liveProcesses().map(({ id, parent }) => [id, parent]));
  const listing = execFileSync('/bin/ps', ['-A', '-o', 'pid=', '-o', 'ppid=', '-o', 'stat='], { encoding: 'utf8' });
  const rows = [...listing.matchAll(/^ *(\d+) +(\d+) +[^Z ]/gm)];
  return new Map(rows.map(([, id, parent]) => [Number(id), Number(parent)]));
}
