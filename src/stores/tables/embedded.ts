import { setTimeout as sleep } from 'node:timers/promises';
import { crc32 } from 'node:zlib';
import { open, type Database, type RootDatabase } from 'lmdb';
import { FreshetError, messageOf } from '../../platform/errors.js';
import { makeFolder, syncFolder } from '../../platform/files.js';
import { assertNotCutShort, assertNotGone, damaged, isEmpty, markCreated } from './embedded-damage.js';
import {
  FORMAT,
  keyOf,
  recordOf,
  type TableEntry,
  type TableRange,
  type TableRow,
  type TableStore,
  timeKey,
} from './table-store.js';

type RowKey = [time: number, idKey: string];

/** Sorts after every key that `keyOf` gives. */
const LAST = '~';

const checksumOf = (json: string): string => crc32(json).toString(36);

function openEnvironment(folder: string, { readOnly = false } = {}): RootDatabase<string, string> {
  try {
    return open({
      path: folder,
      readOnly,
      noSubdir: false,
      encoding: 'string',
      // Otherwise a commit would resolve before it is on the disk.
      overlappingSync: false,
      // Otherwise a failed commit would also reject a promise that we never see, and end the process.
      eventTurnBatching: false,
    });
  } catch (error) {
    throw new FreshetError(`cannot open the table in ${folder}: ${messageOf(error)}`);
  }
}

/** A table in an LMDB environment of its own: the rows by time, and two indexes. */
export class EmbeddedTable<Row extends TableRow> implements TableStore<Row> {
  private readonly rows: Database<string, RowKey>;
  /** The values are the sensors' keys, which `expire` needs to find the entries in `bySensor`. */
  private readonly byLogged: Database<string, [logged: number, ...RowKey]>;
  /** The values are the rows' checksums. The first release left them empty. */
  private readonly bySensor: Database<string, [sensorKey: string, ...RowKey]>;

  static async open<Row extends TableRow>(folder: string): Promise<EmbeddedTable<Row>> {
    await makeFolder(folder);
    assertNotGone(folder);
    const root = openEnvironment(folder);
    try {
      await assertNotCutShort(folder, root);
      const about = root.openDB<string, string>('about', { encoding: 'string' });
      const format = about.get('format');
      if (format === undefined) about.putSync('format', FORMAT);
      else if (format !== FORMAT) throw new FreshetError(`${folder} holds "${format}", not "${FORMAT}"`);
      await markCreated(folder);
      await syncFolder(folder);
      return new EmbeddedTable(root, folder);
    } catch (error) {
      await root.close();
      throw error;
    }
  }

  /**
   * Begins to copy a table into an empty folder, while other processes may go on writing it. What they write after this
   * has resolved is not in the copy.
   */
  static async beginCopy(folder: string, to: string): Promise<{ done: Promise<void> }> {
    assertNotGone(folder);
    if (isEmpty(folder)) return { done: Promise.resolve() };
    const root = openEnvironment(folder, { readOnly: true });
    let hasEnded = false;
    const done = assertNotCutShort(folder, root)
      .then(() => root.backup(to, true))
      .then(() => markCreated(to))
      .finally(() => root.close());
    void done.catch(() => {}).then(() => (hasEnded = true));
    // LMDB begins its read transaction on another thread, and writes only after that.
    while (!hasEnded && isEmpty(to)) await sleep(1);
    return { done };
  }

  private constructor(
    private readonly root: RootDatabase<string, string>,
    private readonly folder: string,
  ) {
    this.rows = root.openDB('rows', { encoding: 'string' });
    this.byLogged = root.openDB('by-logged', { encoding: 'string' });
    this.bySensor = root.openDB('by-sensor', { encoding: 'string' });
  }

  async insert(entries: readonly TableEntry<Row>[]): Promise<void> {
    const records = entries.map(recordOf);
    await this.commit(() => {
      for (const { time, idKey, sensorKey, logged, json } of records) {
        if (this.rows.doesExist([time, idKey])) continue;
        this.rows.putSync([time, idKey], json);
        this.byLogged.putSync([logged, time, idKey], sensorKey);
        this.bySensor.putSync([sensorKey, time, idKey], checksumOf(json));
      }
    });
  }

  lookup(sensor: string, time: number | undefined): Promise<Row | undefined> {
    const end = time === undefined ? [keyOf(sensor)] : [keyOf(sensor), timeKey(time)];
    return this.read(() => {
      const [found] = this.bySensor.getKeys({ start: [...end, LAST], end, reverse: true, limit: 1 });
      return found && this.rowAt([found[1], found[2]]);
    });
  }

  range({ from, to, by, limit }: TableRange): Promise<Row[]> {
    // A bare time sorts before every key that starts with it, which leaves `to` out and takes `from` in.
    const newestFirst = { start: [timeKey(to)], end: [timeKey(from)], reverse: true, limit };
    return this.read(() => {
      const keys =
        by === 'time'
          ? this.rows.getKeys(newestFirst)
          : this.byLogged.getKeys(newestFirst).map(([, ...key]) => key);
      return Array.from(keys, (key) => this.rowAt(key)).reverse();
    });
  }

  expire(loggedBefore: number, limit: number): Promise<void> {
    return this.commit(() => {
      for (const { key, value: sensorKey } of [...this.byLogged.getRange({ end: [loggedBefore], limit })]) {
        const [, ...rowKey] = key;
        this.rows.removeSync(rowKey);
        this.bySensor.removeSync([sensorKey, ...rowKey]);
        this.byLogged.removeSync(key);
      }
    });
  }

  close(): Promise<void> {
    return this.root.close();
  }

  private rowAt(key: RowKey): Row {
    const json = this.rows.get(key) ?? '';
    try {
      const row = JSON.parse(json) as Row;
      const checksum = this.bySensor.get([keyOf(row.sensor), ...key]);
      if (checksum === '' || checksum === checksumOf(json)) return row;
    } catch (error) {
      if (!(error instanceof SyntaxError || error instanceof TypeError)) throw error;
    }
    throw damaged(this.folder, 'holds a row that has changed');
  }

  /** Reads from a new snapshot, so that other processes' latest writes are visible. */
  private read<T>(query: () => T): Promise<T> {
    return new Promise((resolve) => {
      this.root.resetReadTxn();
      resolve(query());
    });
  }

  private async commit(changes: () => void): Promise<void> {
    try {
      await this.root.childTransaction(changes);
    } catch (error) {
      // The cause comes as a second rejected promise, which would end the process if it went unhandled.
      const cause = await (error as { commitError?: Promise<never> }).commitError?.catch(
        (each: unknown) => each,
      );
      throw new FreshetError(`cannot write the table in ${this.folder}: ${messageOf(cause ?? error)}`);
    }
  }
}
