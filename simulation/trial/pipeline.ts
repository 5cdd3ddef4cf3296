//   sensors → check → fold → [lookup] → [buffer] → refold ┬→ ordered
//                       │                              └→ recount → recounts
//                       └→ [spill] ┬────────┬→ tally → tallies
//                                  └→ hold ─┤
//                                     extra ┘
import { map, merge } from 'rxjs';
import { defineOperator, emitEach, type Stream, topology, type Topology } from '../../src/index.js';
import type { Dice } from '../world/dice.js';
import type { Process } from '../world/process.js';
import { type Design, GATEWAY, type Version } from './design.js';
import type { ExternalSystems } from './external.js';
import {
  addTo,
  breaksKeyBy,
  breaksRecount,
  fold,
  isMalformed,
  isUnwanted,
  type Reading,
  recountKeyOf,
  seriesOf,
  type Tally,
  tallyKeyOf,
} from './readings.js';

const HOLD_MS = 250;
const LEAST_CAP = 2 ** 16;

const folding = defineOperator<Reading, Reading, number>('fold', {
  state: {},
  implementations: {
    fold: ({ state }) =>
      map((reading) => {
        state.set(fold(state.get(), reading));
        return { ...reading, digest: state.get()! };
      }),
  },
});

/** Keeps readings in its state until a timer lets them go. */
const holding = defineOperator<Reading, Reading, Reading[]>('hold', {
  state: { timers: true },
  implementations: {
    hold: (context) => (readings) => {
      const { state } = context;
      const keep = emitEach<Reading, Reading>((reading) => {
        if (!state.get()) state.wakeAt(context.now + HOLD_MS);
        state.set([...(state.get() ?? []), { ...reading, padding: '' }]);
      });
      const letGo = emitEach<number, Reading>((_, emit) => {
        const held = state.get()!;
        state.delete();
        held.forEach(emit);
      });
      return merge(keep(readings), letGo(context.wakes));
    },
  },
});

const tallying = defineOperator<Reading, Tally, Tally>('tally', {
  state: {},
  implementations: {
    tally: ({ state }) =>
      map((reading) => {
        state.set(addTo(state.get(), reading, tallyKeyOf(reading)));
        return state.get()!;
      }),
  },
});

/** The totals are right only if each dead letter is replayed exactly once. */
const recounting = (external: ExternalSystems) =>
  defineOperator<Reading, Tally, Tally>('recount', {
    state: {},
    implementations: {
      recount: (context) =>
        emitEach((reading, emit) => {
          if (isUnwanted(reading)) return context.drop('unwanted');
          if (breaksRecount(reading) && !external.isBugFixed) throw new Error('it has a bug');
          context.state.set(addTo(context.state.get(), reading, context.key));
          emit(context.state.get()!);
        }),
    },
  });

const lookingUp = (process: Process, dice: Dice) =>
  defineOperator<Reading, Reading>('lookup', {
    implementations: {
      lookup: (context) =>
        context.async(
          async (reading: Reading) => {
            await process.sleep(dice.between(0, 30));
            if (dice.chance(0.02)) throw new Error('the service is busy');
            return reading;
          },
          { retry: true },
        ),
    },
  });

export function pipeline(
  design: Design,
  version: Version,
  external: ExternalSystems,
  process: Process,
): Topology {
  const { logNodes, bufferOn, tally, checkpointMs, syncMs } = design;
  const check = map((reading: Reading) => {
    if (isMalformed(reading)) throw new Error('it is malformed');
    if (reading.n === design.poison) process.kill();
    return reading;
  });
  const logOn = (node: string) => ({
    ...(node === GATEWAY ? { onEach: node } : { on: node }),
    ...(design.hasSmallLogs && { maxBytes: LEAST_CAP }),
  });
  const early = (step: keyof Version) =>
    logNodes[0] === GATEWAY ? { onEach: GATEWAY, parallelism: version[step].parallelism } : version[step];

  const addTally = (readings: Stream<Reading>, extra: Stream<Reading>): void =>
    readings
      .merge(readings.pipe('hold', holding, version.hold), extra)
      .keyBy(tallyKeyOf)
      .pipe('tally', tallying, version.tally)
      .sink('tallies', external.tallies(process), version.tallies);

  return topology(
    'trial',
    (t) => {
      const folded = t
        .source('sensors', external.sensors(process), logOn(logNodes[0]))
        .keyBy(seriesOf)
        .pipe('check', check, early('check'))
        .pipe('fold', folding, early('fold'));
      let path = folded;
      if (design.hasAsyncStep) path = path.pipe('lookup', lookingUp(process, external.dice), early('lookup'));
      if (bufferOn) path = path.buffer('buffer', logOn(bufferOn));
      const refolded = path.pipe('refold', folding, version.refold);
      refolded.sink('ordered', external.ordered(process), version.ordered);
      refolded
        .keyBy((reading) => {
          if (breaksKeyBy(reading) && !external.isBugFixed) throw new Error('its key has a bug');
          return recountKeyOf(reading);
        })
        .pipe('recount', recounting(external), version.ordered)
        .sink('recounts', external.tallies(process), version.refold);

      if (tally === 'none') return;
      const extra = t.source('extra', external.sensors(process), logOn(logNodes[1]));
      addTally(tally === 'buffered' ? folded.buffer('spill', logOn(logNodes[0])) : folded, extra);
    },
    { checkpointMs, syncMs },
  );
}
