import type { Offset } from '../../api/snapshot.js';

const MAX_EARLIER_LOGS = 16;

/** Moves each offset to its unit's current id. If that id has offsets too, both stay, since either log may be read. */
export function renameOffsets(
  offsets: Map<string, Offset>,
  idOf: (unit: string) => string,
): Map<string, Offset> {
  let renamed = new Map(offsets);
  for (const [unit, offset] of offsets) {
    const id = idOf(unit);
    if (id === unit) continue;
    const own = renamed.get(id);
    if (!own) renamed.delete(unit);
    const isAhead = own?.logId === offset.logId && offset.position > own.position;
    const [older, newer] = !own || isAhead ? [own ?? offset, offset] : [offset, own];
    renamed = withOffsets(renamed.set(id, older), new Map([[id, newer]]));
  }
  return renamed;
}

/** Merges `newer` into `older`, by unit. An older offset in a different log is kept in `earlier`. */
export function withOffsets(older: Map<string, Offset>, newer: Map<string, Offset>): Map<string, Offset> {
  const offsets = new Map(older);
  for (const [unit, offset] of newer) {
    const [latest, ...earlier] = [offset, older.get(unit)]
      .flatMap((each) => (each ? [each, ...(each.earlier ?? [])] : []))
      .filter(({ logId }, index, all) => all.findIndex((other) => other.logId === logId) === index)
      .map(({ logId, session, position, replayingFrom, skipped }) => ({
        logId,
        session,
        position,
        ...(replayingFrom !== undefined && { replayingFrom }),
        ...(skipped && { skipped }),
      }));
    offsets.set(
      unit,
      earlier.length > 0 ? { ...latest!, earlier: earlier.slice(0, MAX_EARLIER_LOGS) } : latest!,
    );
  }
  return offsets;
}
