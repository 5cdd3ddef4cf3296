// Which windows a replay's range holds whole. Windows are in event time and the range is in arrival time, so for each
// key this records the event times of the tuples that came before the range, inside it and after it.
import { KeyedStore } from '../../state/keyed-store.js';
import type { TaskHost } from '../../runtime/host.js';
import type { Gap } from './kept-input.js';
import type { Side, WindowId } from './range.js';

/** Past this many spans for one key, the closest two are joined. That can only make a whole window count as cut. */
const MAX_SPANS = 64;

/** Event times, with both ends included. */
type Span = [first: number, last: number];

interface KeyCoverage extends Record<Side | 'lost', Span[]> {
  /** The event time of the key's latest tuple, and how many gaps in the input came before that tuple. */
  time: number;
  gaps: number;
  /** One of the key's devices has a clock that agrees with arrival time. */
  isPunctual: boolean;
  /** The highest revision of each window that has been amended, by its start. */
  revisions?: Map<number, number>;
}

/** `lost`: part of its input may be missing. `cut`: part of it arrived outside the range. */
type WindowStatus = 'whole' | 'outside' | 'lost' | 'cut' | 'amended';

const overlap = ({ start, end }: WindowId, [first, last]: Span): boolean => first < end && last >= start;

/** Adds a span to others that are in order, and joins those that are up to `slack` apart. */
function include(spans: Span[], first: number, last: number, slack: number): void {
  const newest = spans.at(-1);
  if (newest && first >= newest[0] && first <= newest[1] + slack)
    return void (newest[1] = Math.max(newest[1], last));
  const from = spans.findLastIndex((span) => span[1] + slack < first) + 1;
  let to = from;
  for (; to < spans.length && spans[to]![0] - slack <= last; to++)
    [first, last] = [Math.min(first, spans[to]![0]), Math.max(last, spans[to]![1])];
  spans.splice(from, to - from, [first, last]);
  if (spans.length <= MAX_SPANS) return;
  const distances = spans.slice(1).map((next, i) => next[0] - spans[i]![1]);
  const closest = distances.indexOf(Math.min(...distances));
  spans[closest]![1] = spans.splice(closest + 1, 1)[0]![1];
}

/** The coverage of one window step. It lives in a keyed store, so it may be larger than memory. */
export class Coverage {
  readonly gaps: Gap[] = [];
  private readonly store: KeyedStore;
  private isFlushDue = false;

  constructor(
    private readonly windowMs: number,
    host: TaskHost,
  ) {
    const { clock, disk, meter, context } = host;
    const warn = (message: string): void => context.warn(message);
    const reject = (_: unknown, reason: string): void => host.onFailure(new Error(reason));
    const owner = { clock, disk, meter, warn, reject, signal: context.signal };
    this.store = new KeyedStore({}, { ...owner, instance: 0, parallelism: 1, hasCommon: false });
  }

  /** Records a tuple that the window step has taken. */
  add(key: string, time: number, at: number, side: Side): void {
    const { windowMs, gaps } = this;
    const known = this.change(key);
    if (known.gaps < gaps.length) {
      // The key's event time when input resumed, with a window's length to spare for a delayed tuple.
      const resumedAt = Math.min(time, time - (at - gaps.at(-1)!.until) + windowMs);
      include(known.lost, Math.min(known.time, resumedAt), resumedAt, 0);
    }
    known.time = time;
    known.gaps = gaps.length;
    known.isPunctual ||= Math.abs(time - at) <= windowMs;
    // No window fits between two times this close, even one that a change of the clocks has shortened.
    include(known[side], time, time, windowMs / 2);
    this.isFlushDue = this.store.endTurn();
  }

  /** A merged session also supersedes those that it `replaces`. */
  addRevision(window: WindowId, replaces: readonly Pick<WindowId, 'start'>[]): void {
    if (window.revision === 0) return;
    const revisions = (this.change(window.key).revisions ??= new Map<number, number>());
    for (const { start } of [window, ...replaces]) revisions.set(start, window.revision);
  }

  /** More input can turn `whole` into any other status but `outside`. */
  classify(window: WindowId): WindowStatus {
    const known = this.read(window.key);
    const isIn = (side: Side): boolean => known![side].some((span) => overlap(window, span));
    if (!known || !isIn('inside')) return 'outside';
    if (window.revision < (known.revisions?.get(window.start) ?? 0)) return 'amended';
    if (this.lacksInput(window)) return 'lost';
    return isIn('before') || isIn('after') ? 'cut' : 'whole';
  }

  lacksInput(window: WindowId): boolean {
    const known = this.gaps.length > 0 && this.read(window.key);
    if (!known) return false;
    return (
      known.lost.some((span) => overlap(window, span)) ||
      (known.gaps < this.gaps.length && overlap(window, [known.time, known.time])) ||
      (known.isPunctual && this.gaps.some(({ since, until }) => overlap(window, [since, until])))
    );
  }

  /** Writes changed rows to disk, if there are enough of them. */
  async flush(): Promise<void> {
    if (this.isFlushDue) await this.store.flush();
    this.isFlushDue = false;
  }

  private read(key: string): KeyCoverage | undefined {
    this.isFlushDue = this.store.endTurn();
    return this.store.peek(key)?.value as KeyCoverage | undefined;
  }

  private change(key: string): KeyCoverage {
    const row = this.store.touch(key, 0) ?? this.store.create(key, 0);
    row.value ??= {
      before: [],
      inside: [],
      after: [],
      lost: [],
      time: -Infinity,
      gaps: 0,
      isPunctual: false,
    };
    return row.value as KeyCoverage;
  }
}
