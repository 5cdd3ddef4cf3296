import type { LogMark } from '../../topology/snapshot.js';

const MAX_EARLIER_LOGS = 16;

/** Lays `newer` over `older`, by unit. A mark in another log is kept behind the new one. */
export function withMarks(older: Map<string, LogMark>, newer: Map<string, LogMark>): Map<string, LogMark> {
  const marks = new Map(older);
  for (const [unit, mark] of newer) {
    const [latest, ...earlier] = [mark, older.get(unit)]
      .flatMap((each) => (each ? [each, ...(each.earlier ?? [])] : []))
      .filter(({ logId }, index, all) => all.findIndex((other) => other.logId === logId) === index)
      .map(({ logId, session, position, replayingFrom }) => ({
        logId,
        session,
        position,
        ...(replayingFrom !== undefined && { replayingFrom }),
      }));
    marks.set(
      unit,
      earlier.length > 0 ? { ...latest!, earlier: earlier.slice(0, MAX_EARLIER_LOGS) } : latest!,
    );
  }
  return marks;
}
