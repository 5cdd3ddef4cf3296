import { firstEndingAfter, overlapsAny, type Span } from './closed-spans.js';
import type { WindowAssigner, Reopener, Window } from './assigner.js';

/** Each tuple spans the `gapMs` after its time, and overlapping spans form one session. */
export function sessionAssigner(gapMs: number): WindowAssigner {
  return {
    reachMs: gapMs,
    stepMs: gapMs,
    finalRangeOf: (window) => window,
    nameOf({ start, end }) {
      const width = widthOf(end - start);
      return nameOfCell(width, Math.floor(start / width));
    },
    add({ open, closed, tuples, keptUntil = -Infinity, longestKeptMs = 0 }, kept, value, aggregate) {
      const [start, end] = [value.time, value.time + gapMs];
      if (overlapsAny(closed, start, end)) return 'late';
      const reopened = start < keptUntil ? keptWithin(kept, { start, end }, longestKeptMs) : [];
      if (reopened.length > 0 && !kept.allowed) return 'late';

      // No session is shorter than the gap, so a tuple joins at most two.
      const index = firstEndingAfter(open, start);
      const joined: Window[] = [];
      for (let i = index; i < open.length && open[i]!.start < end; i++) joined.push(open[i]!);
      const openCount = joined.length;
      if (reopened.length > 0) {
        joined.push(...reopened);
        joined.sort(byStart);
      }
      const earlier = joined[0];
      if (!earlier) {
        const accumulator = aggregate.add(aggregate.create(), value);
        open.splice(index, 0, { start, end, first: value, accumulator, used: tuples });
        return 'added';
      }
      const later = joined[1] ?? earlier;
      let accumulator = aggregate.add(earlier.accumulator, value);
      if (later !== earlier) accumulator = aggregate.merge!(accumulator, later.accumulator);
      for (const session of reopened) kept.remove(session);

      const revision = Math.max(earlier.revision ?? 0, later.revision ?? 0);
      const outcome = revision > 0 && end <= later.end ? 'amended' : 'added';
      if (revision > 0) {
        const boundsMove = later !== earlier || start < earlier.start || end > earlier.end;
        if (boundsMove) earlier.replaces = joined.flatMap(resultsOf);
        earlier.revision = revision;
      }
      earlier.accumulator = accumulator;
      earlier.start = Math.min(earlier.start, start);
      earlier.end = Math.max(later.end, end);
      earlier.used = tuples;
      if (openCount === 1) open[index] = earlier;
      else open.splice(index, openCount, earlier);
      return outcome;
    },
  };
}

const byStart = (a: Span, b: Span): number => a.start - b.start;

/** The bounds under which a session's results have been emitted. */
function resultsOf({ start, end, revision, replaces }: Window): Span[] {
  return replaces ?? (revision ? [{ start, end }] : []);
}

// Map state has no order, so a kept session is filed under the cell in which it starts, on a grid whose width is the
// largest power of two within its length. No two share a cell, and a search reads a few cells of each grid.

function widthOf(lengthMs: number): number {
  let width = 1;
  while (2 * width <= lengthMs) width *= 2;
  return width;
}

const nameOfCell = (width: number, cell: number): string => `${width} ${cell}`;

/** The kept sessions that overlap a tuple's span. */
function keptWithin(kept: Reopener, { start, end }: Span, longestMs: number): Window[] {
  const found: Window[] = [];
  // Half the gap's width, since a fractional time can round a length down.
  for (let width = widthOf((end - start) / 2); width <= longestMs; width *= 2) {
    for (let cell = Math.floor(start / width) - 2; cell * width < end; cell++) {
      const session = kept.get(nameOfCell(width, cell));
      if (session && session.start < end && session.end > start) found.push(session);
    }
  }
  return found;
}
