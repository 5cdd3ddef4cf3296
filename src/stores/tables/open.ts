import { join } from 'node:path';
import { FreshetError } from '../../platform/errors.js';
import { pathOfName } from '../blobs/names.js';
import { folderOf, isPostgres, schemeOf } from '../location.js';
import { connectPostgres } from '../postgres.js';
import type { TableRow, TableStore } from './table-store.js';

/** PostgreSQL would cut a longer name short, and so mix two tables. */
const MAX_NAME_BYTES = 63;

/** Takes a folder's path, a `file:` URL or a `postgres:` URL. Only the database client in use is loaded. */
export async function openTableStore<Row extends TableRow>(
  url: string,
  table: string,
): Promise<TableStore<Row>> {
  if (!/^\P{Cc}+$/u.test(table) || Buffer.byteLength(table) > MAX_NAME_BYTES) {
    throw new FreshetError(`a table's name must have 1 to ${MAX_NAME_BYTES} bytes, and no control character`);
  }
  const folder = folderOf(url);
  if (folder !== undefined) {
    const { EmbeddedTable } = await import('./embedded.js');
    return EmbeddedTable.open(join(folder, pathOfName(table).replaceAll('/', '%2F')));
  }
  if (isPostgres(url)) {
    const { PostgresTable } = await import('./postgres.js');
    return new PostgresTable(await connectPostgres(url), table);
  }
  throw new FreshetError(`a table store is a folder, a file: URL or a postgres: URL, not ${schemeOf(url)}:`);
}
