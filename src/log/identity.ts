// A log's id is the session that created it. Checkpoints name the log by it, so a log that lost its id would be read
// twice. The id is therefore kept in the label, and again as the name of an empty file. A log from format 1 has no
// such file until a checkpoint confirms its id. Until then, it also knows its own marks by what its segments hold.
import type { Offset } from '../api/snapshot.js';
import type { Folder } from './folder.js';
import type { StoredLabel } from './label.js';
import type { Segment } from './segment.js';

const ID_PREFIX = 'id-';

const isAlike = (a: string, b: string): boolean => [...a].filter((char, i) => char !== b[i]).length <= 1;

/** What a log held when it was opened. */
export interface Opening {
  session: string;
  label: StoredLabel | undefined;
  segments: readonly Segment[];
  end: number;
}

export class Identity {
  readonly id: string;
  private isConfirmed: boolean;
  /** The id under which checkpoints knew the log, if it has lost that one. */
  private formerId: string | undefined;

  constructor(
    private readonly folder: Folder,
    private readonly opening: Opening,
    private readonly warn: (message: string) => void,
  ) {
    const { label, segments, session, end } = opening;
    const copy = folder.list().find((name) => name.startsWith(ID_PREFIX));
    this.isConfirmed = copy !== undefined;
    this.id = copy?.slice(ID_PREFIX.length) ?? likeliestId(label, segments[0]) ?? session;
    if (end === 0) this.confirm();
  }

  /** The newest of these marks that was taken in this log. */
  ownMark(marks: readonly Offset[]): Offset | undefined {
    const own = marks.find(({ logId }) => logId === this.id);
    if (own) this.confirm();
    return own ?? marks.find(({ logId }) => logId === this.formerId) ?? this.recognise(marks);
  }

  private recognise(marks: readonly Offset[]): Offset | undefined {
    if (this.isConfirmed || marks.length === 0) return undefined;
    const { segments, end, label } = this.opening;
    const start = segments[0]?.first ?? 0;
    const sessions = new Set(
      segments.slice(-2).flatMap((segment) => Array.from(segment.batches(), ({ session }) => session)),
    );
    const mark =
      marks.find(({ logId, session }) => isAlike(logId, this.id) || sessions.has(session)) ??
      // A log that was trimmed has been checkpointed, and a clean stop leaves its mark at the end.
      marks.find(
        ({ position }) =>
          (start > 0 && position >= start && position <= end) ||
          (label?.synced === undefined && position === end),
      );
    if (!mark) return undefined;
    this.formerId = mark.logId;
    this.warn(
      `${this.folder.path} has lost its id: it is read on from its checkpoint, but what a broker queued under the id ${mark.logId} stays there`,
    );
    return mark;
  }

  private confirm(): void {
    if (this.isConfirmed) return;
    try {
      this.folder.truncate(ID_PREFIX + this.id, 0);
      this.isConfirmed = true;
    } catch {
      // A full disk must not keep the log from being read. The next mark tries again.
    }
  }
}

function likeliestId(label: StoredLabel | undefined, oldest: Segment | undefined): string | undefined {
  if (label?.synced !== undefined || oldest?.first !== 0) return label?.id;
  const [first] = oldest.batches();
  return first && (!label || isAlike(label.id, first.session)) ? first.session : label?.id;
}
