// `joinWithin`. A tuple is paired at once with those of the other side that are stored, and is then stored itself. So
// whichever of two tuples comes second makes their pair. Two queues, each with a timer, then follow a stored tuple:
// one reports it if it has found no partner, and the other forgets it.
import { hashText } from '../../platform/hash.js';
import { emptyTimeline, Timeline, type TimelineIndex } from '../../state/timeline.js';
import type { KeyedState, ListState, NamedState } from '../../api/context.js';
import type { Side, WithinSpec } from '../../api/join.js';
import { forkBranch, type Origin, Tuple } from '../tuple.js';
import { after, type Join, type JoinHost, MAX_PER_TURN, showTime } from './join.js';

/** A key with no tuples remembers for this long which times it has forgotten, to recognise late tuples. */
const REMEMBER_MS = 86_400_000;
const OTHER = { left: 'right', right: 'left' } as const;

type Stored = [time: number, value: unknown, origin: Origin, branch: number, outcome?: 'paired' | 'reported'];

/** Refers to a stored tuple. */
type Ticket = [dueAt: number, side: Side, time: number, log: string, position: number, branch: number];

interface History extends TimelineIndex<Stored> {
  /** The range of the times of forgotten tuples. */
  forgotten?: [from: number, to: number];
}

/** The value of a dead letter that stands for one call of `combine`. */
export type Pair = Partial<Record<Side, unknown>>;

/** Tickets in order of arrival, with a timer for the first. */
class TicketQueue {
  private readonly tickets: ListState<Ticket>;
  private readonly timer: NamedState<never>;

  constructor(
    private readonly host: JoinHost,
    name: string,
    onDue: (ticket: Ticket) => void,
  ) {
    const tickets = (this.tickets = host.view.state.list<Ticket>(name));
    const timer = (this.timer = host.view.state.named<never>(name));
    timer.wakes.subscribe((time) => {
      for (let i = 0; i < MAX_PER_TURN && (tickets.first()?.[0] ?? Infinity) <= time; i++)
        onDue(tickets.shift()!);
      host.setTimer(timer, tickets.first()?.[0]);
    });
  }

  push(ticket: Ticket): void {
    this.tickets.push(ticket);
    if (this.tickets.length === 1) this.host.setTimer(this.timer, ticket[0]);
  }
}

export class WithinJoin implements Join {
  private readonly state: KeyedState<Record<Side, History>>;
  private readonly timelines: Record<Side, Timeline<Stored>>;
  private readonly toReport: TicketQueue;
  private readonly toForget: TicketQueue;

  constructor(
    private readonly host: JoinHost,
    private readonly spec: WithinSpec,
  ) {
    const { view } = host;
    this.state = view.state as KeyedState<Record<Side, History>>;
    this.timelines = { left: new Timeline(view.pages('left')), right: new Timeline(view.pages('right')) };
    this.toReport = new TicketQueue(host, 'undecided', (ticket) => this.report(ticket));
    this.toForget = new TicketQueue(host, 'kept', (ticket) => this.forget(ticket));
    view.wakes.subscribe(() => this.state.delete());
  }

  get timerTime(): number {
    const { left, right } = this.host.progress;
    const { unmatched } = this.spec;
    // A side is waited for unless the only tuples to report are its own.
    return Math.min(
      unmatched === 'left' ? left.complete : left.horizon,
      unmatched === 'right' ? right.complete : right.horizon,
    );
  }

  take(side: Side, tuple: Tuple, time: number): void {
    const { withinMs, historyMs, waitMs } = this.spec;
    let histories = this.state.get();
    if (!histories) this.state.set((histories = { left: emptyTimeline(), right: emptyTimeline() }));
    const others = histories[OTHER[side]];
    const { forgotten } = others;
    if (forgotten && forgotten[0] <= time + withinMs && time - withinMs <= forgotten[1]) {
      const reason = `late: the ${OTHER[side]} tuples up to ${showTime(forgotten[1])} are no longer kept`;
      return this.host.reject(tuple, reason);
    }

    const { value, origin, branch } = tuple;
    const stored: Stored = [time, value, origin, branch];
    for (const other of this.timelines[OTHER[side]].between(others, time - withinMs, time + withinMs)) {
      if (side === 'left') this.pair(stored, other);
      else this.pair(other, stored);
    }
    this.timelines[side].insert(histories[side], stored);
    this.state.wakeAt(undefined);

    const decidedAt = after(origin.at + withinMs);
    const ticket = (dueAt: number): Ticket => [dueAt, side, time, origin.log, origin.position, branch];
    if (this.reports(side) && !stored[4]) this.toReport.push(ticket(decidedAt));
    this.toForget.push(ticket(Math.ceil(decidedAt + waitMs + historyMs)));
  }

  private reports(side: Side): boolean {
    return this.spec.unmatched === side || this.spec.unmatched === 'both';
  }

  /** The pair's id and arrival time do not depend on which of the two reached the task first. */
  private pair(left: Stored, right: Stored): void {
    const [[, , origin, branch], [, , { log, position }, otherBranch]] =
      right[2].at > left[2].at ? [right, left] : [left, right];
    const pairBranch = forkBranch(branch, hashText(`${log} ${otherBranch}`), position);
    const cause = this.causeOf({ left: left[1], right: right[1] }, origin, pairBranch);
    const isLate = left[4] === 'reported' || right[4] === 'reported';
    left[4] ??= 'paired';
    right[4] ??= 'paired';
    if (isLate) this.host.reject(cause, 'late: one of this pair was already emitted as unmatched');
    else this.host.emitCombined(left[1], right[1], cause);
  }

  private report(ticket: Ticket): void {
    const stored = this.find(ticket);
    if (stored && !stored[4]) this.emitUnmatched(stored, ticket);
  }

  private emitUnmatched(stored: Stored, [dueAt, side]: Ticket): void {
    const [, value, origin, branch] = stored;
    const pair: Pair = { [side]: value };
    stored[4] = 'reported';
    const cause = this.causeOf(pair, { ...origin, at: dueAt, arrival: undefined }, branch);
    this.host.emitCombined(pair.left, pair.right, cause);
  }

  private forget(ticket: Ticket): void {
    const [dueAt, side, time] = ticket;
    const stored = this.find(ticket, true)!;
    // The queues differ in order where tuples came out of order, so the report may still be to come.
    if (!stored[4] && this.reports(side)) this.emitUnmatched(stored, ticket);
    else if (!stored[4]) this.host.drop('no partner');

    const histories = this.state.get()!;
    const [from, to] = histories[side].forgotten ?? [time, time];
    // A wild timestamp in the future must not make the key's later tuples late.
    if (time < dueAt) histories[side].forgotten = [Math.min(from, time), Math.max(to, time)];
    if (histories.left.size + histories.right.size === 0) this.state.wakeAt(dueAt + REMEMBER_MS);
  }

  private find([, side, time, log, position, branch]: Ticket, remove = false): Stored | undefined {
    const history = this.state.get()?.[side];
    const isIt = ([, , origin, own]: Stored): boolean =>
      origin.position === position && own === branch && origin.log === log;
    return history && this.timelines[side].find(history, time, isIt, remove);
  }

  private causeOf(pair: Pair, origin: Origin, branch: number): Tuple {
    const cause = new Tuple(pair, this.host.currentKey(), origin, branch);
    cause.heldBy = 'pair';
    return cause;
  }
}
