import { type Cancel, every } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import { History } from '../../log/history.js';
import type { Log } from '../../log/log.js';
import type { Segment } from '../../log/segment.js';
import { recordUptime } from '../../log/uptimes.js';
import type { LogHost, LogRecord } from './step-log.js';

/** How often it looks at the clock, and at a disk that others may be filling. */
const REVIEW_MS = 1_000;

/** Keeps a source's processed input for `keepMs`, in the room that its log and the disk can spare. */
export class Retention {
  private readonly history: History;
  private readonly noteUptime: (until: number) => void;
  private readonly cancelReview: Cancel;
  private endAtCheckpoint = 0;

  constructor(
    private readonly log: Log<LogRecord>,
    private readonly host: LogHost,
  ) {
    const { clock } = host;
    this.history = new History(log.folder);
    this.noteUptime = recordUptime(log.folder, clock.now());
    this.noteUptime(clock.now());
    this.cancelReview = every(clock, REVIEW_MS, () => this.review());
  }

  get bytes(): number {
    return this.attempt(() => this.history.bytes) ?? 0;
  }

  /** Takes the segment that the log has just let go of. */
  keep(segment: Segment): void {
    if (!this.host.keepMs) return;
    this.attempt(() => {
      const [next] = this.log.batchesFrom(this.log.start);
      this.history.add(segment, next?.records[0]?.[1] ?? this.host.clock.now());
    });
  }

  /** Gives way to the log, wholly if that cannot be written. Says whether anything was deleted. */
  makeRoom(hasFailed: boolean): boolean {
    const { bytes } = this;
    const room = hasFailed ? 0 : this.host.limits.maxBytes - this.log.bytes;
    if (bytes > room) this.attempt(() => this.history.fit(room));
    return this.bytes < bytes;
  }

  onCheckpoint(): void {
    // Timers have fired with no input, so no record tells that the run was still up.
    if (this.log.end === this.endAtCheckpoint) this.noteUptime(this.host.clock.now());
    this.endAtCheckpoint = this.log.end;
    this.review();
  }

  close(): void {
    this.cancelReview();
    this.noteUptime(this.host.clock.now());
  }

  private review(): void {
    const { clock, keepMs = 0 } = this.host;
    this.makeRoom(false);
    this.attempt(() => {
      this.history.expire(clock.now() - keepMs);
      this.history.yieldToDisk();
    });
  }

  /** Trouble with the history must not stop intake. */
  private attempt<T>(work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      this.host.warn(`cannot keep processed input for replay (${messageOf(error)})`);
      return undefined;
    }
  }
}
