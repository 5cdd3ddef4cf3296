import { ensure } from '../../platform/collections.js';
import { FreshetError } from '../../platform/errors.js';
import type { DatedBlobStore } from '../blob-store.js';
import { connectPostgres, type PostgresDatabase } from '../postgres.js';
import { ensureTable } from '../postgres-schema.js';
import { pathOfName } from './names.js';

const FORMAT = 'Freshet blob store, format 1';
const DEFAULT_TABLE = 'freshet_blobs';
/** No UTF-8 text has the byte 255, so this is the range of the names with a prefix. */
const HAS_PREFIX = `name >= $1 AND name < $1 || decode('ff', 'hex')`;

/** By URL. The stores of all of a server's topologies share one pool, since PostgreSQL allows few connections. */
const databases = new Map<string, Promise<PostgresDatabase>>();

/** Names are stored as bytes, because `text` cannot hold NUL. They have the same limits as in any other store. */
function bytesOf(name: string): Buffer {
  pathOfName(name);
  return Buffer.from(name);
}

/** Stores each blob as a row of the table that `?table=` names. The caller must retry through an outage. */
export class PostgresBlobStore implements DatedBlobStore {
  private readonly table: string;
  private isPrepared = false;

  constructor(private readonly url: string) {
    const table = /[?&]table=([^&]*)/.exec(url)?.[1] ?? DEFAULT_TABLE;
    if (!/^\w{1,63}$/.test(table))
      throw new FreshetError('the table in a postgres: URL must have 1 to 63 letters, digits or _');
    this.table = `"${table}"`;
  }

  async put(name: string, bytes: Uint8Array, signal?: AbortSignal): Promise<void> {
    await this.insert('UPDATE SET bytes = excluded.bytes, written = now()', name, bytes, signal);
  }

  putIfAbsent(name: string, bytes: Uint8Array, signal?: AbortSignal): Promise<boolean> {
    return this.insert('NOTHING', name, bytes, signal);
  }

  async get(name: string, signal?: AbortSignal): Promise<Uint8Array | undefined> {
    const text = `SELECT bytes FROM ${this.table} WHERE name = $1`;
    return (await this.query<{ bytes: Buffer }>(text, [bytesOf(name)], signal))[0]?.bytes;
  }

  async list(prefix: string, signal?: AbortSignal): Promise<string[]> {
    return [...(await this.writeTimes(prefix, signal)).keys()].sort();
  }

  async writeTimes(prefix: string, signal?: AbortSignal): Promise<Map<string, number>> {
    const text = `SELECT name, written FROM ${this.table} WHERE ${HAS_PREFIX}`;
    const rows = await this.query<{ name: Buffer; written: Date }>(text, [bytesOf(prefix)], signal);
    return new Map(rows.map(({ name, written }) => [name.toString(), written.getTime()]));
  }

  async delete(name: string, signal?: AbortSignal): Promise<void> {
    await this.query(`DELETE FROM ${this.table} WHERE name = $1`, [bytesOf(name)], signal);
  }

  private async insert(
    onConflict: string,
    name: string,
    bytes: Uint8Array,
    signal: AbortSignal | undefined,
  ): Promise<boolean> {
    const text = `INSERT INTO ${this.table} VALUES ($1, $2, now()) ON CONFLICT (name) DO ${onConflict} RETURNING 1`;
    return (await this.query(text, [bytesOf(name), bytes], signal)).length > 0;
  }

  private async query<Row>(text: string, values: unknown[], signal: AbortSignal | undefined): Promise<Row[]> {
    const { url, table: name } = this;
    const database = await ensure(databases, url, () => connectPostgres(url));
    if (!this.isPrepared) {
      const columns = 'name bytea PRIMARY KEY, bytes bytea NOT NULL, written timestamptz NOT NULL';
      const definition = [`CREATE TABLE ${name} (${columns})`];
      const remedy = 'name another with ?table= in the URL';
      await ensureTable(database, { name, format: FORMAT, definition, remedy }, signal);
      this.isPrepared = true;
    }
    return database.run<Row>([{ text, values }], signal);
  }
}
