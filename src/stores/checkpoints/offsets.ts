import type { Offset } from '../../api/snapshot.js';

const MAX_EARLIER_LOGS = 16;

/** Files each mark under its unit's current id. If that has marks too, both stay, since either log may be the one read. */
export function refileOffsets(
  marks: Map<string, Offset>,
  idOf: (unit: string) => string,
): Map<string, Offset> {
  let refiled = new Map(marks);
  for (const [unit, mark] of marks) {
    const id = idOf(unit);
    if (id === unit) continue;
    const own = refiled.get(id);
    if (!own) refiled.delete(unit);
    const isAhead = own?.logId === mark.logId && mark.position > own.position;
    const [older, newer] = !own || isAhead ? [own ?? mark, mark] : [mark, own];
    refiled = withOffsets(refiled.set(id, older), new Map([[id, newer]]));
  }
  return refiled;
}

/** Lays `newer` over `older`, by unit. A mark in another log is kept behind the new one. */
export function withOffsets(older: Map<string, Offset>, newer: Map<string, Offset>): Map<string, Offset> {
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
