import { type Cancel, every } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import type { History } from '../../log/history.js';
import type { Log } from '../../log/log.js';
import type { Segment } from '../../log/segment.js';
import { recordOpenPeriod } from '../../log/open-periods.js';
import type { LogHost, LogRecord } from './step-log.js';

/** How often retention is enforced, since time passes and other writers fill the disk even with no input. */
const CHECK_MS = 1_000;

/** Retains a source's processed input for `keepMs`, in the room that its log and the disk can spare. */
export class Retention {
  private readonly extendOpenPeriod: (until: number) => void;
  private readonly cancelChecks: Cancel;
  private endAtCheckpoint = 0;

  constructor(
    private readonly log: Log<LogRecord>,
    private readonly history: History,
    private readonly host: LogHost,
  ) {
    const { clock } = host;
    this.extendOpenPeriod = recordOpenPeriod(log.folder, clock.now());
    this.extendOpenPeriod(clock.now());
    this.cancelChecks = every(clock, CHECK_MS, () => this.enforce());
  }

  get bytes(): number {
    return this.attempt(() => this.history.bytes) ?? 0;
  }

  /** Retains a segment that the log has just trimmed. */
  add(segment: Segment): void {
    if (!this.host.keepMs) return;
    this.attempt(() => {
      const [next] = this.log.recordsFrom(this.log.start);
      this.history.add(segment, next?.[1] ?? this.host.clock.now());
    });
  }

  /** The log and its history share one cap, and the log comes first. */
  shrinkToCap(): void {
    const room = this.host.limits.maxBytes - this.log.bytes;
    if (this.bytes > room) this.attempt(() => this.history.fit(room));
  }

  /** Deletes the whole history, for a log that cannot be written. Returns whether that freed any room. */
  clear(): boolean {
    const { bytes } = this;
    this.attempt(() => this.history.fit(0));
    return this.bytes < bytes;
  }

  onCheckpoint(): void {
    // A checkpoint with no new input means that timers fired, and no record shows that the run was up at that time.
    if (this.log.end === this.endAtCheckpoint) this.extendOpenPeriod(this.host.clock.now());
    this.endAtCheckpoint = this.log.end;
    this.enforce();
  }

  close(): void {
    this.cancelChecks();
    this.extendOpenPeriod(this.host.clock.now());
  }

  private enforce(): void {
    const { clock, keepMs = 0 } = this.host;
    this.shrinkToCap();
    this.attempt(() => {
      this.history.expire(clock.now() - keepMs);
      const { bytes } = this.history;
      if (bytes > 0) this.history.fit(bytes - (this.log.folder.shortfall?.() ?? 0));
    });
  }

  /** A failure of the history must not stop the source from taking input. */
  private attempt<T>(work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      this.host.warn(`cannot keep processed input for replay (${messageOf(error)})`);
      return undefined;
    }
  }
}
