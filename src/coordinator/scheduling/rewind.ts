// Works out where each log is read from after a savepoint is restored.
//
// - A source is read again from the savepoint's offset.
// - A buffer is never rewritten. Its reader gets what was unread at the savepoint, skips all that was written since,
//   and goes on with what the steps before it now produce again.
// - A log is recognised by its id, so a step that has been renamed since gets its log back.
import { stepNameOf } from '../../api/execution-graph.js';
import type { Offset } from '../../api/snapshot.js';
import type { Manifest } from '../../stores/checkpoints/format.js';
import { type Savepoint, unreadIn } from '../../stores/checkpoints/savepoints.js';

export type Offsets = Pick<Manifest, 'read' | 'written'>;

export interface Rewind extends Offsets {
  /** By unit: the oldest record that its log must still hold. */
  needed: Map<string, Pick<Offset, 'logId' | 'position'>>;
  /** The units that have gone on in another log since, so that neither log has all of their records. */
  moved: string[];
  /** By a unit's latest name: the name that it had at the savepoint. */
  renamed: Map<string, string>;
}

export function planRewind({ manifest: saved, steps }: Savepoint, latest: Offsets): Rewind {
  const savedNames = new Map([...saved.read, ...saved.written].map(([unit, { logId }]) => [logId, unit]));
  const renamed = new Map(
    [...latest.read, ...latest.written].map(([unit, { logId }]) => [unit, savedNames.get(logId) ?? unit]),
  );
  const underSavedNames = (offsets: Map<string, Offset>): Map<string, Offset> =>
    new Map([...offsets].map(([unit, offset]) => [renamed.get(unit)!, offset]));
  const kindOf = (unit: string) => steps.get(stepNameOf(unit))?.kind;
  const [read, written] = [underSavedNames(latest.read), underSavedNames(latest.written)];
  const rewind: Rewind = { read, written, needed: new Map(), moved: [], renamed };

  for (const [unit, now] of read) {
    if (kindOf(unit) !== 'source') continue;
    const then = saved.read.get(unit) ?? { ...now, position: 0 };
    if (then.logId !== now.logId) rewind.moved.push(unit);
    else if (then.position < now.position) rewind.needed.set(unit, then);
    read.set(unit, then);
  }
  for (const [unit, { logId, session, position: end, earlier }] of written) {
    if (kindOf(unit) === 'source') continue;
    // Without `replayingFrom`, since records that are produced again must not be taken for duplicates.
    written.set(unit, { logId, session, position: end, ...(earlier && { earlier }) });
    const unread = kindOf(unit) === 'buffer' ? unreadIn(saved, unit) : undefined;
    const offset: Offset = {
      logId,
      session,
      position: unread?.from ?? end,
      earlier: read.get(unit)?.earlier,
    };
    read.set(unit, offset);
    if (!unread) continue;
    if (unread.logId !== logId) rewind.moved.push(unit);
    offset.skipped = [...(saved.read.get(unit)?.skipped ?? []), [unread.to, end]];
    rewind.needed.set(unit, offset);
  }
  return rewind;
}
