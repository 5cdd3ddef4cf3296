import type { Clock } from '../../platform/clock.js';
import type { Level, Logger } from '../../platform/logger.js';
import { Throttle } from '../../platform/throttle.js';
import type { RejectedSample, TimelineEvent } from '../../protocol/status.js';
import type { HealthChange } from '../health/monitor.js';

const EVENTS_KEPT = 200;
const REJECTIONS_KEPT = 20;
const REPEAT_MS = 30_000;

const LEVELS: Partial<Record<TimelineEvent['kind'], Level>> = { failure: 'error', warning: 'warn' };

function pushBounded<T>(latest: T[], item: T, limit: number): void {
  if (latest.push(item) > limit) latest.shift();
}

/** Recent events and rejections. Each event is also logged, and a repeated failure or warning is throttled. */
export class Timeline {
  readonly events: TimelineEvent[] = [];
  readonly rejected: RejectedSample[] = [];
  private readonly repeats: Throttle;

  constructor(
    private readonly clock: Clock,
    private readonly log: Logger,
    private readonly onEvent: (event: TimelineEvent) => void,
  ) {
    this.repeats = new Throttle(clock, 1, REPEAT_MS);
  }

  add(event: Omit<TimelineEvent, 'time'>): void {
    const level = LEVELS[event.kind];
    if (level && !this.repeats.admits(`${event.node} ${event.message}`)) return;
    this.record(event, level ?? 'info');
  }

  addHealthChange({ problem: { severity, message, node, step }, hasEnded }: HealthChange): void {
    const level = hasEnded ? 'info' : severity === 'failing' ? 'error' : 'warn';
    this.record(
      { kind: 'health', node, step, message: `${hasEnded ? 'resolved' : severity}: ${message}` },
      level,
    );
  }

  addRejection(sample: RejectedSample): void {
    pushBounded(this.rejected, sample, REJECTIONS_KEPT);
  }

  private record(event: Omit<TimelineEvent, 'time'>, level: Level): void {
    const { node, message } = event;
    const timed = { time: this.clock.now(), ...event };
    pushBounded(this.events, timed, EVENTS_KEPT);
    this.onEvent(timed);
    const needsNoNode = node === undefined || event.kind === 'node' || message.includes(`node ${node} `);
    this.log(level, needsNoNode ? message : `${message} (on ${node})`);
  }
}
