import type { Clock } from '../platform/clock.js';
import type { Level, Logger } from '../platform/logger.js';
import { Throttle } from '../platform/throttle.js';
import type { RejectedSample, TimelineEvent } from '../protocol/status.js';

const EVENTS_KEPT = 200;
const REJECTIONS_KEPT = 20;
const REPEAT_MS = 30_000;

const LEVELS: Partial<Record<TimelineEvent['kind'], Level>> = { failure: 'error', warning: 'warn' };

function keep<T>(latest: T[], item: T, most: number): void {
  if (latest.push(item) > most) latest.shift();
}

/** What has happened lately, for the status and the log. */
export class Timeline {
  readonly events: TimelineEvent[] = [];
  readonly rejected: RejectedSample[] = [];
  private readonly repeats: Throttle;

  constructor(
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {
    this.repeats = new Throttle(clock, 1, REPEAT_MS);
  }

  add(event: Omit<TimelineEvent, 'time'>): void {
    const level = LEVELS[event.kind];
    if (level && !this.repeats.admits(`${event.node} ${event.message}`)) return;
    keep(this.events, { time: this.clock.now(), ...event }, EVENTS_KEPT);
    const isAboutNode = event.node === undefined || event.kind === 'node';
    this.log(level ?? 'info', isAboutNode ? event.message : `${event.message} (on ${event.node})`);
  }

  addRejection(sample: RejectedSample): void {
    keep(this.rejected, sample, REJECTIONS_KEPT);
  }
}
