/** Where the documents of a local store are kept. Failures are `KeyturnError`s. */
export interface Documents {
  /** For messages. */
  describe(key: string): string;
  /** Undefined only if there is certainly none. */
  get(key: string): Promise<string | undefined>;
  /** Runs `work` while nobody else can write the document. */
  exclusively<Result>(key: string, work: (writer: Writer) => Promise<Result>): Promise<Result>;
  /** Throws if a write is sure to fail. Changes nothing. */
  checkWritable(): void;
}

export interface Writer {
  /** Returns once the text is durable. */
  put(text: string): Promise<void>;
  /** Throws to veto a new secret value. */
  validate(value: string): Promise<void>;
}

/** A credential's id as a file name. */
export function keyOf(id: string): string {
  return id.replace('/', '.');
}
