// A log's id is the session that created it. Checkpoints name the log by its id, so a log that lost its id would be
// read twice. The id is therefore stored twice: in the metadata file, and as the name of an empty file.
// A log of format 1 has no such file until a checkpoint confirms its id. Until then the id may be damaged, so the log
// also recognises its own offsets by what its segments hold.
import type { Offset } from '../api/snapshot.js';
import type { Folder } from './folder.js';
import type { StoredMetadata } from './metadata.js';
import type { Segment } from './segment.js';

const ID_PREFIX = 'id-';

/** The id of the log that has these files, once a checkpoint has confirmed it. */
export const logIdAmong = (names: readonly string[]): string | undefined =>
  names.find((name) => name.startsWith(ID_PREFIX))?.slice(ID_PREFIX.length);

/** Whether two ids differ by no more than one damaged byte. */
const isAlike = (a: string, b: string): boolean => [...a].filter((char, i) => char !== b[i]).length <= 1;

/** What a log held when it was opened. */
interface StateAtOpening {
  session: string;
  metadata: StoredMetadata | undefined;
  segments: readonly Segment[];
  end: number;
}

export class LogId {
  readonly value: string;
  private isConfirmed: boolean;
  /** The id by which checkpoints knew the log, if the log has lost that id. */
  private formerId: string | undefined;

  constructor(
    private readonly folder: Folder,
    private readonly opening: StateAtOpening,
    private readonly warn: (message: string) => void,
  ) {
    const { metadata, segments, session, end } = opening;
    const copy = logIdAmong(folder.list());
    this.isConfirmed = copy !== undefined;
    this.value = copy ?? likeliestId(metadata, segments[0]) ?? session;
    if (end === 0) this.confirm();
  }

  /** Of a checkpoint's offset and the earlier offsets that it carries, the newest that was taken in this log. */
  ownOffset(checkpointed: Offset | undefined): Offset | undefined {
    if (!checkpointed) return undefined;
    const offsets = [checkpointed, ...(checkpointed.earlier ?? [])];
    const own = offsets.find(({ logId }) => logId === this.value);
    if (own) this.confirm();
    return own ?? offsets.find(({ logId }) => logId === this.formerId) ?? this.recognise(offsets);
  }

  private recognise(offsets: readonly Offset[]): Offset | undefined {
    if (this.isConfirmed) return undefined;
    const { segments, end, metadata } = this.opening;
    const start = segments[0]?.first ?? 0;
    const sessions = new Set(
      segments.slice(-2).flatMap((segment) => Array.from(segment.batches(), ({ session }) => session)),
    );
    const offset =
      offsets.find(({ logId, session }) => isAlike(logId, this.value) || sessions.has(session)) ??
      // A log that was trimmed has been checkpointed, and a clean stop checkpoints the log's end.
      offsets.find(
        ({ position }) =>
          (start > 0 && position >= start && position <= end) ||
          (metadata?.synced === undefined && position === end),
      );
    if (!offset) return undefined;
    this.formerId = offset.logId;
    this.warn(
      `${this.folder.path} has lost its id: it is read on from its checkpoint, but what a broker queued under the id ${offset.logId} stays there`,
    );
    return offset;
  }

  private confirm(): void {
    if (this.isConfirmed) return;
    try {
      this.folder.truncate(ID_PREFIX + this.value, 0);
      this.isConfirmed = true;
    } catch {
      // A full disk must not keep the log from being read. The next `ownOffset` tries again.
    }
  }
}

/** Metadata with a checksum is trusted. Otherwise the log's first batch, if it is still there, names the creating session. */
function likeliestId(metadata: StoredMetadata | undefined, oldest: Segment | undefined): string | undefined {
  if (metadata?.synced !== undefined || oldest?.first !== 0) return metadata?.id;
  const [first] = oldest.batches();
  return first && (!metadata || isAlike(metadata.id, first.session)) ? first.session : metadata?.id;
}
