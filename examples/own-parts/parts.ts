// Parts as a user writes them: with state, with a timer, with asynchronous work, and a sink.
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { declarePart, defineOperator, defineSink, emitEach, Rejection, z } from 'freshet';
import type { OptionsOf } from 'freshet';
import type { NumericReading } from 'freshet/operators';
import { ignoreElements, map, merge, tap } from 'rxjs';

// #region state
const declaration = declarePart({
  name: 'deadband',
  summary: "Passes a reading only if it is far enough from its key's last one that passed.",
  options: z.strictObject({ width: z.number().positive().default(0.5) }),
});

export const deadband = (options?: OptionsOf<typeof declaration>) =>
  declaration.operator<NumericReading, NumericReading, number>(options, ({ width }) => ({
    state: {},
    implementations: {
      plain: (context) =>
        emitEach((reading, emit) => {
          const last = context.state.get() ?? Infinity;
          if (Math.abs(reading.value - last) < width) return context.drop('unchanged');
          context.state.set(reading.value);
          emit(reading);
        }),
    },
  }));
// #endregion

// #region timer
/** Emits a key's last reading once the key has been quiet for `quietMs`. */
export const settled = (quietMs: number) =>
  defineOperator<NumericReading, NumericReading, NumericReading>('settled', {
    state: { timers: true },
    implementations: {
      plain: (context) => (readings) => {
        const { state, wakes } = context;
        const remember = tap((reading: NumericReading) => {
          state.set(reading);
          state.wakeAt(context.now + quietMs);
        });
        return merge(readings.pipe(remember, ignoreElements()), wakes.pipe(map(() => state.get()!)));
      },
    },
  });
// #endregion

// #region async
export type OffsetOf = (sensor: string, signal: AbortSignal) => Promise<number | undefined>;

/** Corrects each reading by an offset that a service gives. */
export const calibrate = (offsetOf: OffsetOf) =>
  defineOperator<NumericReading, NumericReading>('calibrate', {
    effects: true,
    implementations: {
      plain: (context) =>
        context.async(
          async (reading, { signal }) => {
            const offset = await offsetOf(reading.sensor, signal);
            if (offset === undefined) throw new Rejection('the sensor has no calibration');
            return { ...reading, value: reading.value + offset };
          },
          { concurrency: 8, timeoutMs: 2_000, retry: true },
        ),
    },
  });
// #endregion

// #region sink
/** Writes a file for each result. A repeat has the same id, so it replaces its own file. */
export const toFiles = defineSink<NumericReading>('toFiles', {
  async open({ storeDir, step }) {
    const folder = join(storeDir, step);
    await mkdir(folder, { recursive: true });
    return {
      async write(batch, signal) {
        for (const { id, value } of batch) {
          const file = join(folder, `${encodeURIComponent(id)}.json`);
          await writeFile(file, JSON.stringify(value), { signal, flush: true });
        }
      },
    };
  },
});
// #endregion
