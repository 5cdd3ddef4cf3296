/** A row is stored as JSON, and found by these two of its fields. */
export interface TableRow {
  sensor: string;
  /** Milliseconds since the epoch. */
  time: number;
}

export interface TableEntry<Row extends TableRow> {
  /** With the row's time, it tells a repeat from a new row. */
  id: string;
  /** When the row's input was logged. */
  logged: number;
  row: Row;
}

export interface TableRange {
  /** Included. */
  from: number;
  /** Left out. */
  to: number;
  by: 'time' | 'logged';
  limit: number;
}

/** One table of rows, which several processes may share. Rows that tie come in a fixed order. */
export interface TableStore<Row extends TableRow> {
  /** Resolves once all are durable. A repeat changes nothing. */
  insert(entries: readonly TableEntry<Row>[], signal?: AbortSignal): Promise<void>;
  /** The sensor's row of exactly this time, or without one, its newest row. */
  lookup(sensor: string, time: number | undefined, signal?: AbortSignal): Promise<Row | undefined>;
  /** The newest `limit` rows in the range, oldest first. */
  range(range: TableRange, signal?: AbortSignal): Promise<Row[]>;
  /** Deletes up to `limit` of the rows that were logged before a time, oldest first. */
  expire(loggedBefore: number, limit: number, signal?: AbortSignal): Promise<void>;
  close(): Promise<void>;
}
