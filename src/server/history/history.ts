// A job's history: a point a second for an hour, and a point a minute and every event for a week. It lives on disk.
// Memory holds only the open minute and what is about to be written.
import { join } from 'node:path';
import type { Sample } from '../../coordinator/status/sampler.js';
import { type Cancel, type Clock, oncePerTurn } from '../../platform/clock.js';
import { messageOf } from '../../platform/errors.js';
import type { HistoryPoint, HistoryReply } from '../../protocol/history.js';
import type { TimelineEvent } from '../../protocol/status.js';
import {
  MINUTE_MS,
  pointOfSecond,
  Rollup,
  SECOND_MS,
  type StoredMinute,
  type StoredSecond,
  storedSecond,
  timeOfStored,
} from './points.js';
import { Series } from './series.js';

const HOUR_MS = 60 * MINUTE_MS;
const WEEK_MS = 7 * 24 * HOUR_MS;
const MIB = 2 ** 20;
/** How often seconds are written while tuples flow. Otherwise they are written with each minute. */
const FLUSH_MS = 5_000;
/** A sample that is up to this many seconds late stands for them all. A longer pause is a gap. */
const MAX_LATE_SECONDS = 5;
const MAX_EVENTS = 2_000;
const MAX_MESSAGE_CHARS = 2_000;

const floorTo = (time: number, stepMs: number): number => Math.floor(time / stepMs) * stepMs;

export interface Range {
  from: number;
  to: number;
  /** Whole minutes for each point. By default, the finest that is kept. */
  stepMs?: number;
}

export class History {
  private readonly seconds: Series<StoredSecond>;
  private readonly minutes: Series<StoredMinute>;
  private readonly events: Series<TimelineEvent>;
  private readonly flushSoon: () => void;
  private readonly recovered: Promise<void>;
  private minute: Rollup | undefined;
  private flushAt = Infinity;
  private isFailing = false;

  constructor(
    path: string,
    private readonly clock: Clock,
    private readonly warn: (message: string) => void,
  ) {
    const [timeOf, week] = [timeOfStored, { slotMs: 6 * HOUR_MS, keepMs: WEEK_MS }];
    const hour = { slotMs: 5 * MINUTE_MS, keepMs: HOUR_MS + 5 * MINUTE_MS };
    this.seconds = new Series<StoredSecond>(join(path, 'seconds'), { ...hour, maxBytes: MIB, timeOf });
    this.minutes = new Series<StoredMinute>(join(path, 'minutes'), { ...week, maxBytes: 27 * MIB, timeOf });
    this.events = new Series(join(path, 'events'), {
      ...week,
      maxBytes: 4 * MIB,
      timeOf: ({ time }) => time,
    });
    this.flushSoon = oncePerTurn(clock, () => this.flush());
    this.recovered = this.recover().catch((error: unknown) => this.onError(error));
  }

  /** Takes a sample at the end of each second of the wall clock, until it is cancelled. */
  record(takeSample: () => Sample): Cancel {
    const { clock } = this;
    let last = { end: floorTo(clock.now(), SECOND_MS), at: clock.monotonic() };
    let cancel: Cancel | undefined;
    let isCancelled = false;
    const wait = (): void => {
      // The bound matters when the clock has been set back.
      if (!isCancelled) cancel = clock.after(Math.min(last.end + SECOND_MS - clock.now(), SECOND_MS), tick);
    };
    const tick = (): void => {
      // A timer may fire a little early.
      const [end, at] = [floorTo(clock.now() + 50, SECOND_MS), clock.monotonic()];
      const [sample, elapsedMs] = [takeSample(), Math.max(at - last.at, 1)];
      const passed = (end - last.end) / SECOND_MS;
      const isLate = passed > 1 && passed <= Math.min(MAX_LATE_SECONDS, Math.round(elapsedMs / SECOND_MS));
      for (let back = isLate ? passed : 1; back > 0; back--)
        this.addSecond(storedSecond(end - back * SECOND_MS, sample, elapsedMs), sample.histograms.splice(0));
      if (sample.input + sample.output + sample.rejected > 0)
        this.flushAt = Math.min(this.flushAt, last.at + FLUSH_MS);
      if (at >= this.flushAt) this.flush();
      last = { end, at };
      wait();
    };
    takeSample();
    void this.recovered.then(wait);
    return () => {
      isCancelled = true;
      cancel?.();
      this.closeMinute();
    };
  }

  /** An event that is added again, such as with its outcome, replaces the first. */
  addEvent(event: TimelineEvent): void {
    this.events.add({ ...event, message: event.message.slice(0, MAX_MESSAGE_CHARS) });
    this.flushSoon();
  }

  async read({ from, to, stepMs }: Range): Promise<HistoryReply> {
    await this.recovered;
    const fineFrom = stepMs ? Infinity : floorTo(this.clock.now() - HOUR_MS, MINUTE_MS);
    const [coarse, fine, events] = await Promise.all([
      from < fineFrom ? this.readMinutes(from, Math.min(to, fineFrom - 1), stepMs ?? MINUTE_MS) : [],
      this.readSeconds(Math.max(from, fineFrom), to),
      this.readEvents(from, to),
    ]);
    const omittedEvents = Math.max(0, events.length - MAX_EVENTS);
    return { points: [...coarse, ...fine], events: events.slice(omittedEvents), omittedEvents };
  }

  close(): void {
    this.closeMinute();
    for (const series of [this.seconds, this.minutes, this.events]) series.close();
  }

  private addSecond(second: StoredSecond, histograms: Sample['histograms']): void {
    const time = floorTo(timeOfStored(second), MINUTE_MS);
    if (this.minute && this.minute.time !== time) this.closeMinute();
    (this.minute ??= new Rollup(time)).addSecond(second, histograms);
    this.seconds.add(second);
  }

  private closeMinute(): void {
    if (this.minute) this.minutes.add(this.minute.toStored());
    this.minute = undefined;
    this.flush();
  }

  /** The last process may have been killed in an open minute. That minute is rebuilt from its seconds. */
  private async recover(): Promise<void> {
    let last: StoredSecond[] = [];
    for await (const seconds of this.seconds.read(0, this.clock.now()))
      if (seconds.length > 0) last = seconds;
    if (last.length === 0) return;
    const minute = new Rollup(floorTo(timeOfStored(last.at(-1)!), MINUTE_MS));
    const seconds = await collect(this.seconds.read(minute.time, minute.time + MINUTE_MS - 1));
    const parts = await collect(this.minutes.read(minute.time, minute.time));
    const missing = seconds.slice(parts.reduce((total, [, count]) => total + count, 0));
    for (const second of missing) minute.addSecond(second);
    if (missing.length > 0) this.minutes.add(minute.toStored());
  }

  private flush(): void {
    this.flushAt = Infinity;
    try {
      for (const series of [this.events, this.seconds, this.minutes]) series.flush();
      this.isFailing = false;
    } catch (error) {
      this.onError(error);
    }
  }

  private onError(error: unknown): void {
    if (!this.isFailing) this.warn(`the history cannot be stored for now: ${messageOf(error)}`);
    this.isFailing = true;
  }

  /** A clock that is set back gives two seconds the same time. The one written later counts. */
  private async readSeconds(from: number, to: number): Promise<HistoryPoint[]> {
    const seconds = await collect(this.seconds.read(from, to));
    return byTime(new Map(seconds.map((second) => [second[0], pointOfSecond(second)])));
  }

  /** A restart splits a minute into parts, which add up like the minutes of a longer step. */
  private async readMinutes(from: number, to: number, stepMs: number): Promise<HistoryPoint[]> {
    const range = [Math.ceil(from / stepMs) * stepMs, floorTo(to, stepMs) + stepMs - 1] as const;
    const openMinute = (): StoredMinute[] => (this.minute ? [this.minute.toStored()] : []);
    const points: HistoryPoint[] = [];
    let rollup: Rollup | undefined;
    const add = (minute: StoredMinute): void => {
      const time = floorTo(timeOfStored(minute), stepMs);
      if (rollup && rollup.time !== time) points.push(rollup.toPoint(stepMs));
      if (rollup?.time !== time) rollup = new Rollup(time);
      rollup.addMinute(minute);
    };
    for await (const minutes of this.minutes.read(...range, openMinute)) minutes.forEach(add);
    return rollup ? [...points, rollup.toPoint(stepMs)] : points;
  }

  private async readEvents(from: number, to: number): Promise<TimelineEvent[]> {
    const events = await collect(this.events.read(from, to));
    return byTime(new Map(events.map((event) => [`${event.time} ${event.message}`, event])));
  }
}

const byTime = <T extends { time: number }>(items: Map<unknown, T>): T[] =>
  [...items.values()].sort((a, b) => a.time - b.time);

async function collect<R>(parts: AsyncIterable<R[]>): Promise<R[]> {
  const all: R[][] = [];
  for await (const part of parts) all.push(part);
  return all.flat();
}
