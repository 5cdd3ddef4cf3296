import { FreshetError, messageOf } from '../platform/errors.js';
import type { PostgresDatabase } from './postgres.js';

/** A table that Freshet creates on first use. The table's SQL comment names its format. */
export interface OwnTable {
  /** Quoted for SQL. */
  name: string;
  format: string;
  /** The statements that create it. */
  definition: string[];
  /** What to do if another table has the name. */
  remedy: string;
}

/** Creates the table unless it exists, and refuses one of another format. */
export async function ensureTable(
  database: PostgresDatabase,
  { name, format, definition, remedy }: OwnTable,
  signal: AbortSignal | undefined,
): Promise<void> {
  /** The table's comment, or `undefined` if there is no table. */
  async function formatFound(): Promise<string | null | undefined> {
    const text = `SELECT obj_description(oid, 'pg_class') AS format FROM pg_class WHERE oid = to_regclass($1)`;
    const [found] = await database.run<{ format: string | null }>([{ text, values: [name] }], signal);
    return found?.format;
  }

  let found = await formatFound();
  if (found === undefined) {
    const statements = [...definition, `COMMENT ON TABLE ${name} IS '${format}'`].map((text) => ({ text }));
    found = await database.run(statements, signal).then(
      () => format,
      async (error: unknown) => {
        // Another process may have created the table first.
        const made = await formatFound();
        if (made === undefined) throw new FreshetError(`cannot create ${name}: ${messageOf(error)}`);
        return made;
      },
    );
  }
  if (found !== format) throw new FreshetError(`${name} exists, but is not a "${format}": ${remedy}`);
}
