/**
 * Passes an admin's connection from a job that has finished to the next. When many credentials of a server are rotated
 * together, the admin's logins would otherwise cost as much as all the rest. A user's own login is never passed on, since
 * it is the proof of a password.
 */

/** No connection waits longer. It may be in the way of a job for another database, if the admin has a connection limit. */
const KEEP_FOR = 200;

interface Spare {
  readonly key: string;
  readonly connection: { close(): Promise<void> };
  readonly timer: NodeJS.Timeout;
}

export class SpareConnections {
  private readonly spares = new Set<Spare>();

  /** `isWanted` says whether other jobs are under way. */
  constructor(private readonly isWanted: () => boolean) {}

  /** `key` must cover the server, the database, TLS and the whole login. */
  take(key: string): object | undefined {
    const spare = [...this.spares].find((each) => each.key === key);
    if (spare) this.forget(spare);
    return spare?.connection;
  }

  /** Keeps a connection that is idle and as good as new, or closes it. */
  async offer(key: string, connection: Spare['connection']): Promise<void> {
    if (!this.isWanted()) return connection.close();
    const spare: Spare = { key, connection, timer: setTimeout(() => this.close(spare), KEEP_FOR) };
    this.spares.add(spare);
  }

  closeAll(): void {
    for (const spare of this.spares) this.close(spare);
  }

  private close(spare: Spare): void {
    this.forget(spare);
    void spare.connection.close();
  }

  private forget(spare: Spare): void {
    clearTimeout(spare.timer);
    this.spares.delete(spare);
  }
}
