import { stepNameOf } from '../../api/execution-graph.js';
import { systemClock } from '../../platform/clock.js';
import { ensure } from '../../platform/collections.js';
import { StateQueries, type StateSource, StateUnavailable } from '../../state/query/queries.js';
import type { StateRead, StateReply } from '../../state/query/read.js';
import { SavedStateReader } from '../../state/query/saved.js';
import type { BlobStore } from '../../stores/blob-store.js';
import { CorruptFile, type StateRecord } from '../../stores/checkpoints/format.js';
import { MetadataFile } from '../../stores/checkpoints/metadata-file.js';
import { sstablesIn } from '../../stores/checkpoints/sstables.js';
import { peekManifest, readStates } from '../../stores/checkpoints/store.js';

/** The state of a topology that is not running, as its last checkpoint has it. No user code is needed. */
class StoredState implements StateSource {
  readonly steps: string[];
  private readonly units: string[];
  private readonly readers = new Map<string, Promise<SavedStateReader>>();

  constructor(
    private readonly blobs: BlobStore,
    private readonly records: Map<string, StateRecord>,
    /** By unit: the node that holds its checkpoints, for a standalone region. */
    private readonly holders: Map<string, string>,
  ) {
    const onNodes = [...holders].flatMap(([part, node]) => (node && !part.startsWith('<') ? part : []));
    this.units = [...new Set([...records.keys(), ...onNodes])];
    this.steps = [...new Set(this.units.map(stepNameOf))];
  }

  unitsOf(step: string): string[] {
    return this.units.filter((unit) => stepNameOf(unit) === step);
  }

  async read(unit: string, read: StateRead): Promise<StateReply> {
    const node = this.holders.get(unit);
    if (node)
      throw new StateUnavailable(
        `node ${node} keeps the state of "${unit}": start the topology to read it`,
        false,
      );
    try {
      return await (await ensure(this.readers, unit, () => this.open(unit))).read(read);
    } catch (error) {
      if (!(error instanceof CorruptFile)) throw error;
      throw new StateUnavailable(`${error.message}: it is damaged, or the topology has started since`, false);
    }
  }

  private async open(unit: string): Promise<SavedStateReader> {
    const [saved] = await readStates(this.blobs, [this.records.get(unit)!]);
    return new SavedStateReader(saved!, sstablesIn(this.blobs), systemClock);
  }
}

/** Takes no lock, and does not disturb a run that starts meanwhile. */
export async function queryLastCheckpoint(blobs: BlobStore): Promise<StateQueries> {
  const manifest = await peekManifest(blobs);
  const holders =
    (await new MetadataFile<Map<string, string>>(blobs, 'holders').read()) ?? new Map<string, string>();
  if (!manifest && holders.size === 0) throw new StateUnavailable('the topology has no checkpoint yet');
  // A step whose operator has changed may still have its older state, which was written longer ago.
  const lastWritten = ({ files }: StateRecord): string => files.at(-1)?.name ?? '~';
  const records = [...(manifest?.states.values() ?? [])].sort((a, b) =>
    lastWritten(a) < lastWritten(b) ? -1 : 1,
  );
  const byUnit = new Map(records.map((record) => [record.unit, record]));
  return new StateQueries(new StoredState(blobs, byUnit, holders), systemClock);
}
