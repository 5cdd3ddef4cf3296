// The stretches of event time whose results are final. They take the place of a single watermark, which one
// timestamp from 2099 would push past every reading to come.

/** From `start` up to, but not including, `end`. */
export interface Span {
  start: number;
  end: number;
}

/** Above this many spans, the gaps between them are closed too. */
const USUAL_SPANS = 64;

/** In spans that are in order, the index of the first that ends after `time`. */
export function firstEndingAfter(spans: readonly Span[], time: number): number {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (spans[middle]!.end > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

export function overlapsAny(spans: readonly Span[], start: number, end: number): boolean {
  return (spans[firstEndingAfter(spans, start)]?.start ?? Infinity) < end;
}

/** Adds a span. Spans are never dropped. To limit their number, the shortest gap that `isSettled` accepts is closed. */
export function markClosed(spans: Span[], { start, end }: Span, isSettled: (gap: Span) => boolean): void {
  let from = firstEndingAfter(spans, start);
  if (spans[from - 1]?.end === start) from--;
  let to = from;
  for (; to < spans.length && spans[to]!.start <= end; to++) {
    start = Math.min(start, spans[to]!.start);
    end = Math.max(end, spans[to]!.end);
  }
  spans.splice(from, to - from, { start, end });
  if (spans.length <= USUAL_SPANS) return;

  const gaps = spans.slice(1).map((next, index) => ({ index, start: spans[index]!.end, end: next.start }));
  const gap = gaps.sort(byLength).find(isSettled);
  if (gap) spans[gap.index]!.end = spans.splice(gap.index + 1, 1)[0]!.end;
}

function byLength(a: Span, b: Span): number {
  return a.end - a.start - (b.end - b.start);
}
