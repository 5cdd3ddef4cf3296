import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { keptAmong } from '../../log/history.js';
import { decodeMetadata, METADATA_FILE } from '../../log/metadata.js';
import { segmentNameOf, segmentsAmong } from '../../log/segment.js';
import { DRAFT_PREFIX } from '../../platform/files.js';
import type { ArchivedFile } from './archive.js';
import { Changed, type OpenFile, type OpenFiles, unlessAbsent } from './open-files.js';
import { isOfLiveProcess } from './survey.js';

interface OpenSegment {
  first: number;
  isKept: boolean;
  file: OpenFile;
}

/**
 * A live log, taken in two steps: its label and its start when this is constructed, and its end at `finish`. So it has
 * every record that any checkpoint from between the two can need, as if nothing had been trimmed meanwhile.
 */
export class LogSnapshot {
  private readonly label: ArchivedFile | undefined;
  private readonly syncedAtFirst: number;
  private segments: OpenSegment[];
  private others: OpenFile[] = [];

  constructor(
    private readonly files: OpenFiles,
    readonly path: string,
  ) {
    const { file, synced } = this.readLabel();
    [this.label, this.syncedAtFirst] = [file, synced];
    this.segments = this.openSegments(() => true);
  }

  /** How many records have been synced since the first step. */
  get growth(): number {
    return this.readLabel().synced - this.syncedAtFirst;
  }

  get contents(): ArchivedFile[] {
    return [...(this.label ? [this.label] : []), ...this.segments.map(({ file }) => file), ...this.others];
  }

  /** Returns false if records have come and gone since the first step. The snapshot then starts after them. */
  finish(): boolean {
    const last = this.segments.at(-1)?.first ?? 0;
    // A source's history has no gaps, so what was trimmed meanwhile can be had from there.
    const isSource = basename(this.path).startsWith('source-');
    const newer = this.openSegments(({ first, isKept }) => !isKept || (isSource && first >= last));
    const start = newer[0]?.first ?? 0;
    for (const { first, file } of newer) file.path = `${this.path}/${segmentNameOf(first)}`;
    const older = start <= last ? this.segments.filter(({ first }) => first < start) : [];
    for (const { file } of older) file.extend();
    this.segments = [...older, ...newer];

    const names = this.list();
    const taken = new Set([...segmentsAmong(names), ...keptAmong(names)].map(({ name }) => name));
    this.others = names
      .filter((name) => !taken.has(name) && name !== METADATA_FILE)
      .flatMap((name) => this.files.open(`${this.path}/${name}`) ?? []);
    return start <= last;
  }

  /** The label is overwritten in place, so it is read now, and twice in case a write tore the first reading. */
  private readLabel(): { file?: ArchivedFile; synced: number } {
    const open = this.files.open(`${this.path}/${METADATA_FILE}`);
    if (!open) return { synced: 0 };
    let bytes = open.readWhole();
    if (!decodeMetadata(bytes, this.path)) bytes = open.extend().readWhole();
    const { path, mode, mtime } = open;
    const file = { path, mode, mtime, size: bytes.length, content: [bytes] };
    return { file, synced: decodeMetadata(bytes, this.path)?.synced ?? 0 };
  }

  /** Oldest first. */
  private openSegments(isWanted: (segment: Omit<OpenSegment, 'file'>) => boolean): OpenSegment[] {
    // A listing can miss a file that is renamed during it, so there are two.
    const names = [...new Set([...this.list(), ...this.list()])];
    const listed = [
      ...keptAmong(names).map((segment) => ({ ...segment, isKept: true })),
      ...segmentsAmong(names).map((segment) => ({ ...segment, isKept: false })),
    ];
    return listed.filter(isWanted).map(({ name, first, isKept }) => {
      const file = this.files.open(`${this.path}/${name}`);
      if (!file) throw new Changed(`${this.path} was trimmed`);
      // A recovery may truncate a segment, but never a record that a checkpoint covers or that was acknowledged.
      file.mayShrink = true;
      return { first, isKept, file };
    });
  }

  private list(): string[] {
    const names = unlessAbsent(() => readdirSync(join(this.files.root, this.path)));
    if (!names) throw new Changed(`${this.path} was renamed or deleted`);
    return names.filter((name) => !isOfLiveProcess(name) && !name.startsWith(DRAFT_PREFIX));
  }
}
