import { declarePart, emitEach, z, type OperatorSpec, type OptionsOf } from 'freshet';
import { merge } from 'rxjs';
import type { Row } from '../reading.js';
import type { Observation } from './split.js';

export const declaration = declarePart({
  name: 'join',
  summary: 'Puts the observations that `split` made back into one row, in their order. Key them by `row`.',
  options: z.strictObject({
    maxWaitMs: z
      .int()
      .min(1)
      .default(5_000)
      .describe('After this the row is emitted with what has come, and later observations are rejected.'),
  }),
});

/** A row that timed out is remembered for this long, so that a straggler does not start a second one. */
const REMEMBER_MS = 600_000;

interface Pending {
  row: string;
  parts: Observation[];
  timedOut: boolean;
}

function rowOf(parts: readonly Observation[]): Row {
  const ordered = parts.toSorted((a, b) => a.index - b.index);
  const { sensor, time } = ordered[0]!;
  const values = Object.fromEntries(ordered.map(({ name, value }) => [name, value]));
  const units = ordered
    .filter(({ unit }) => unit !== undefined)
    .map(({ name, unit }) => [name, unit!] as const);
  return units.length ? { sensor, time, values, units: Object.fromEntries(units) } : { sensor, time, values };
}

export function join(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ maxWaitMs }): OperatorSpec<Observation, Row, Pending> => ({
    state: { timers: true },
    implementations: {
      wait: (context) => {
        const { state } = context;

        function begin(row: string): Pending {
          const pending = { row, parts: [], timedOut: false };
          state.set(pending);
          state.wakeAt(context.now + maxWaitMs);
          return pending;
        }

        const gather = emitEach<Observation, Row>((part, emit) => {
          const { row, parts, timedOut } = state.get() ?? begin(part.row);
          if (row !== part.row)
            throw new Error('join needs keyBy((observation) => observation.row) before it');
          if (timedOut) return context.reject('late: its row was emitted without it; see maxWaitMs');
          if (parts.push(part) < part.count) return;
          state.delete();
          emit(rowOf(parts));
        });

        const giveUp = emitEach<number, Row>((_, emit) => {
          const pending = state.get();
          if (!pending || pending.timedOut) return state.delete();
          state.wakeAt(context.now + REMEMBER_MS);
          state.set({ row: pending.row, parts: [], timedOut: true });
          emit(rowOf(pending.parts));
        });

        return (parts) => merge(gather(parts), giveUp(context.wakes));
      },
    },
  }));
}
