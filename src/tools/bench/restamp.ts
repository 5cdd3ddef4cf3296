// Gives samples the time at which they are sent. With their own times, every pass after the first would be late or
// repeated input, which windows and filters drop at little cost.

/** A sample's times are those this close to its main one. That allows for any time zone. */
const NEAR_MS = 26 * 3_600_000;
/** An ISO date and time without its zone, or an epoch time in seconds, ms, µs or ns. */
const TIME =
  /(\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?|(?<![\w.-])\d{10}(?:\d{3}){0,3}(?:\.\d+)?(?![\w.]))/;

interface Timestamp {
  time: number;
  /** Writes another time in the same form. */
  write(time: number): string;
}

function timestampIn(text: string): Timestamp {
  if (text.includes(':')) {
    const separator = text[10]!;
    return {
      time: Date.parse(`${text.replace(' ', 'T')}Z`),
      write: (time) => new Date(time).toISOString().slice(0, -1).replace('T', separator),
    };
  }
  const extraDigits = text.split('.')[0]!.length - 13;
  return {
    time: Math.round(Number(text) / 10 ** extraDigits),
    write: (time) => (extraDigits < 0 ? String(time / 1_000) : time + '0'.repeat(extraDigits)),
  };
}

/**
 * Returns a function that gives `text` with its times moved, or `undefined` if it has none in a known form. `time` is
 * the sample's time as a parser reads it. Without that, a number may be an id, so only ISO dates are moved.
 */
export function restamper(text: string, time: number | undefined): ((to: number) => string) | undefined {
  // Every second piece looks like a time.
  const pieces = text.split(new RegExp(TIME));
  const firstDate = pieces.find((piece, i) => i % 2 === 1 && piece.includes(':'));
  const from = Math.round(time ?? (firstDate ? timestampIn(firstDate).time : NaN));
  const parts = pieces.map((piece, i) => {
    const stamp = i % 2 === 1 && timestampIn(piece);
    return stamp && Math.abs(stamp.time - from) <= NEAR_MS ? stamp : piece;
  });
  if (parts.every((part) => typeof part === 'string')) return undefined;
  return (to) =>
    parts.map((part) => (typeof part === 'string' ? part : part.write(part.time + to - from))).join('');
}
