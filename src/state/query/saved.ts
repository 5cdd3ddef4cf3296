import type { Clock } from '../../platform/clock.js';
import { ensure } from '../../platform/collections.js';
import { readSSTable, type SSTableStorage } from '../../stores/checkpoints/sstables.js';
import type { RestoredState, TableHandle } from '../../api/snapshot.js';
import { decodeChunk } from '../changelog.js';
import { keysIn, loadFrom } from '../merge.js';
import { PageCache } from '../page-cache.js';
import { GROUPS, maskOf, type Row } from '../row.js';
import { SortedRun } from '../sorted-run.js';
import { DamagedTable, Table } from '../table.js';
import { groupOfRead, type StateRead, type StateReply } from './read.js';
import { answer, StateReader } from './reader.js';

/** The tables are in memory, so a page that is not cached costs only its checksum. */
const INDEX_BYTES = 64 * 2 ** 10;

const idOf = (key: string, isPage: boolean): string => `${+isPage}${key}`;

/** One unit's state in a checkpoint. Only the tables of the key group that was last read are in memory. */
export class SavedStateReader {
  private readonly changelog = GROUPS.map(() => new Map<string, Row>());
  private readonly pages = new PageCache(INDEX_BYTES);
  private tables = new Map<string, Promise<Table>>();

  constructor(
    private readonly saved: RestoredState & { pipe?: string },
    private readonly storage: SSTableStorage,
    private readonly clock: Clock,
  ) {
    for (const chunk of saved.chunks)
      for (const row of decodeChunk(chunk)) this.changelog[row.group]!.set(idOf(row.key, row.isPage), row);
  }

  async read(read: StateRead): Promise<StateReply> {
    const { saved, clock } = this;
    const group = groupOfRead(read);
    const runs = await this.runsOf(group);
    const changelog = this.changelog[group]!;
    const reader = new StateReader(
      {
        backend: { load: (row) => loadFrom(runs, row), scan: (_, hash) => keysIn(runs, group, hash) },
        inMemory: (key, isPage) => changelog.get(idOf(key, isPage)),
        unflushed: () => changelog.values(),
      },
      { ...saved.query, pipe: saved.pipe },
      clock.now(),
    );
    return answer(read, (wanted) => (wanted === group ? reader : undefined), clock);
  }

  private async runsOf(group: number): Promise<SortedRun[]> {
    const mask = maskOf([group]);
    const [before, kept] = [this.tables, (this.tables = new Map<string, Promise<Table>>())];
    const open = (handle: TableHandle): Promise<Table> =>
      ensure(kept, handle.name, () => before.get(handle.name) ?? this.fetch(handle));
    const runs = (this.saved.spilled ?? [])
      .flatMap((spilled) => spilled.runs)
      .map(({ groups, tables }) => tables.filter((table) => table.groups & groups & mask))
      .filter((tables) => tables.length > 0);
    return Promise.all(runs.map(async (tables) => new SortedRun(await Promise.all(tables.map(open)), mask)));
  }

  private async fetch(handle: TableHandle): Promise<Table> {
    const stored = await readSSTable(this.storage, handle);
    const bytes = Buffer.from(stored.buffer, stored.byteOffset, stored.length);
    const read = (_: string, offset: number, length: number): Buffer =>
      bytes.subarray(offset, offset + length);
    const files = { sizeOf: () => bytes.length, read, discard() {} };
    const table = Table.open({ files, pages: this.pages }, handle);
    if (!table) throw new DamagedTable(`the state table ${handle.name} is damaged`);
    return table;
  }
}
