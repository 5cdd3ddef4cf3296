// Stores rows in a table that may hold their keys already. A `Rejection` makes the engine split the batch, so a
// bad row, or each of two rows with the same key, is eventually written alone.
import { Rejection, type PostgresDatabase, type SqlStatement } from 'freshet';
import {
  chunksOf,
  columnsOf,
  Comparison,
  deleteStatements,
  insertStatements,
  keysAmong,
  type Match,
  type SqlRow,
  type TableShape,
} from './postgres-table.js';

export type OnConflict = 'auto' | 'update' | 'ignore';

/** A row, and what is known of the result that it was made from. */
export interface Entry {
  row: SqlRow;
  id: string;
  revision: number | undefined;
  mayRepeat: boolean;
  /** The rows of the sessions that this one has merged. */
  replaced: SqlRow[];
}

/** A unique or an exclusion constraint has failed. */
function isConflict(error: unknown): boolean {
  const code = error instanceof Rejection && (error.cause as { code?: string } | undefined)?.code;
  return code === '23505' || code === '23P01';
}

/** Sorts entries into groups that one `Comparison` can take. */
function groupsOf(entries: readonly Entry[]): Entry[][] {
  const groups = new Map<string, Entry[]>();
  for (const entry of entries) {
    const signature = JSON.stringify([Object.keys(entry.row), columnsOf([entry.row])]);
    if (!groups.get(signature)?.push(entry)) groups.set(signature, [entry]);
  }
  return [...groups.values()].flatMap((group) => chunksOf(group, Object.keys(group[0]!.row).length));
}

/** The writing of one batch. */
export class BatchStore {
  constructor(
    private readonly database: PostgresDatabase,
    private readonly shape: TableShape,
    private readonly onConflict: OnConflict,
    private readonly signal: AbortSignal,
  ) {}

  async store(entries: Entry[]): Promise<void> {
    const deletes = entries.flatMap(({ row, replaced }) =>
      replaced.flatMap((old) => deleteStatements(this.shape, old, row)),
    );
    if (deletes.length > 0 && entries.length > 1) throw new Rejection('a merged session is written alone');
    await this.put(entries);
    if (deletes.length > 0 && this.onConflict !== 'ignore') await this.database.run(deletes, this.signal);
  }

  private async put(entries: Entry[]): Promise<void> {
    // The usual batch is all new, and takes one statement.
    const expectsConflict =
      this.onConflict === 'update' ||
      entries.some(({ mayRepeat, revision = 0 }) => mayRepeat || revision > 0);
    if (!expectsConflict && !(await this.insert(entries))) return;

    const unmatched = await this.settleByKey(entries);
    if (!(await this.insert(unmatched))) return;

    const equal = await this.match(unmatched, (rows) => rows.byContent());
    const rest = unmatched.filter((entry) => !equal.has(entry));
    const conflict = await this.insert(rest);
    if (conflict && !(rest.length === 1 && this.maySkipUnseen(rest[0]!))) throw conflict;
  }

  /** Inserts all or none, and gives the error if a key is taken. */
  private async insert(entries: Entry[]): Promise<Error | undefined> {
    if (entries.length === 0) return undefined;
    const rows = entries.map(({ row }) => row);
    try {
      await this.database.run(insertStatements(this.shape, rows), this.signal);
      return undefined;
    } catch (error) {
      if (isConflict(error)) return error as Error;
      throw error;
    }
  }

  /** Skips, updates or rejects each entry whose key is stored, and gives the others. */
  private async settleByKey(entries: Entry[]): Promise<Entry[]> {
    const matches = await this.match(entries, (rows) => rows.byKey());
    if (new Set([...matches.values()].map(({ identity }) => identity)).size < matches.size)
      throw new Rejection('two rows of a batch have one key');

    const changed = [...matches]
      .filter(([entry, match]) => this.replaces(entry, match))
      .map(([entry]) => entry);
    for (const group of groupsOf(changed)) {
      const updated = await this.database.run([this.compare(group).update()], this.signal);
      if (updated.length < group.length)
        throw new Rejection(
          `a policy or a trigger of ${this.shape.name} keeps the stored row from being updated`,
        );
    }
    return entries.filter((entry) => !matches.has(entry));
  }

  /** Whether an entry takes the place of the row with its key, or is skipped. It throws for a clash. */
  private replaces({ row, id, revision, mayRepeat }: Entry, stored: Match): boolean {
    if (this.onConflict === 'ignore') return false;
    // What a column's default would be is not known, so it is not compared.
    if (stored.same && !Object.values(row).includes(undefined)) return false;
    if (this.onConflict === 'update') return true;
    const key = keysAmong(this.shape, columnsOf([row])).flat();
    if (key.some((column) => row[column] === id)) return false;
    if (revision !== undefined) {
      const storedRevision = Number(stored.revision ?? 0);
      if (revision !== storedRevision) return revision > storedRevision;
      // Without a revision column, recovery may overwrite a later revision with revision 0. It then repeats the later one too.
      if (mayRepeat) return true;
    }
    if (stored.same) return false;
    const values = key.map((column) => `${column} = ${String(row[column])}`).join(', ');
    throw new Rejection(
      `the table ${this.shape.name} holds a different row with this key (${values}): ` +
        "to replace such rows set onConflict: 'update', and to keep the first set 'ignore'",
    );
  }

  /** For an entry whose key is taken by a row that could not be compared with it. */
  private maySkipUnseen({ mayRepeat, revision = 0 }: Entry): boolean {
    if (this.onConflict !== 'auto') return this.onConflict === 'ignore';
    return mayRepeat && revision === 0 && this.shape.visible !== 'all';
  }

  private async match(
    entries: Entry[],
    find: (rows: Comparison) => SqlStatement,
  ): Promise<Map<Entry, Match>> {
    const matches = new Map<Entry, Match>();
    if (this.shape.visible === 'none') return matches;
    for (const group of groupsOf(entries)) {
      const found = await this.database.run<Match>([find(this.compare(group))], this.signal);
      for (const match of found) matches.set(group[match.n]!, match);
    }
    return matches;
  }

  private compare(group: Entry[]): Comparison {
    return new Comparison(
      this.shape,
      group.map(({ row }) => row),
    );
  }
}
