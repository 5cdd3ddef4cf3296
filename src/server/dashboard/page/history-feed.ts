// The page's copy of a range of the server's history. After the first answer, it asks only for what is new.
import type { HistoryReply } from '../../../protocol/history.js';
import type { TimelineEvent } from '../../../protocol/status.js';
import { request, type RequestError, urlOf } from './api.js';
import { redraw } from './panel.js';

const POLL_MS = { seconds: 1_500, coarser: 15_000 };
/** An event this recent may yet get its outcome. */
const OUTCOME_WITHIN_MS = 120_000;

export interface Range {
  spanMs: number;
  /** By default, as fine as the server has it. */
  stepMs?: number;
  /** By default, the range follows the present. */
  until?: number;
}

/** Each answer makes a new one, so a panel can tell whether it has anything to draw. */
export interface Excerpt extends HistoryReply {
  from: number;
  to: number;
  error?: string;
}

export class HistoryFeed {
  private key = '';
  private excerpt: Excerpt | undefined;
  private dueAt = 0;
  private isAsking = false;

  constructor(private readonly rangeNow: () => Range) {}

  /** `now` is the server's time. Gives `undefined` until the range has been answered. */
  get(now: number): Excerpt | undefined {
    const range = this.rangeNow();
    const key = JSON.stringify(range);
    if (key !== this.key) [this.key, this.excerpt, this.dueAt] = [key, undefined, 0];
    if (!this.isAsking && performance.now() >= this.dueAt) void this.ask(key, range, now);
    return this.excerpt;
  }

  private async ask(key: string, { spanMs, stepMs, until }: Range, now: number): Promise<void> {
    const to = Math.ceil(until ?? now);
    const from = Math.max(0, to - spanMs);
    // The server's clock may have been set back.
    const known = this.excerpt && this.excerpt.to <= to ? this.excerpt : undefined;
    const since = Math.max(from, known ? openSince(known) : from);
    const isKept = ({ time }: { time: number }): boolean => time >= from && time < since;

    this.isAsking = true;
    const next = await request<HistoryReply>(urlOf('api/history', { from: since, to, step: stepMs })).then(
      ({ points, events, omittedEvents }): Excerpt => ({
        from,
        to,
        points: [...(known?.points.filter(isKept) ?? []), ...points],
        events: [...(known?.events.filter(isKept) ?? []), ...events],
        omittedEvents: Math.max(omittedEvents, known?.omittedEvents ?? 0),
      }),
      ({ message }: RequestError) => ({
        from,
        to,
        points: [],
        events: [],
        omittedEvents: 0,
        ...known,
        error: message,
      }),
    );
    this.isAsking = false;
    const waitMs = POLL_MS[stepMs || until ? 'coarser' : 'seconds'];
    if (key === this.key) [this.excerpt, this.dueAt] = [next, performance.now() + waitMs];
    redraw();
  }
}

export const awaitsOutcome = ({ time, decision }: TimelineEvent, now: number): boolean =>
  now - time < OUTCOME_WITHIN_MS && !!decision?.effects.some(({ measured }) => measured === undefined);

/** The time from which the server may have new points or events. */
function openSince({ points, events, to }: Excerpt): number {
  const last = points.at(-1);
  return Math.floor(Math.min(last?.time ?? 0, events.find((event) => awaitsOutcome(event, to))?.time ?? to));
}
