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
import type { Outside } from './outside.js';
import {
  addTo,
  defeatsKey,
  defeatsRecount,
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

/** Its totals come right only if each dead letter is replayed exactly once. */
const recounting = (outside: Outside) =>
  defineOperator<Reading, Tally, Tally>('recount', {
    state: {},
    implementations: {
      recount: (context) =>
        emitEach((reading, emit) => {
          if (isUnwanted(reading)) return context.drop('unwanted');
          if (defeatsRecount(reading) && !outside.isMended) throw new Error('it has a bug');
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

export function pipeline(design: Design, version: Version, outside: Outside, process: Process): Topology {
  const { homes, bufferOn, tally, checkpointMs, syncMs } = design;
  const check = map((reading: Reading) => {
    if (isMalformed(reading)) throw new Error('it is malformed');
    if (reading.n === design.poison) process.kill();
    return reading;
  });
  const logOn = (home: string) => ({
    ...(home === GATEWAY ? { onEach: home } : { on: home }),
    ...(design.isTight && { maxBytes: LEAST_CAP }),
  });
  const early = (step: keyof Version) =>
    homes[0] === GATEWAY ? { onEach: GATEWAY, parallelism: version[step].parallelism } : version[step];

  const addTally = (readings: Stream<Reading>, extra: Stream<Reading>): void =>
    readings
      .merge(readings.pipe('hold', holding, version.hold), extra)
      .keyBy(tallyKeyOf)
      .pipe('tally', tallying, version.tally)
      .sink('tallies', outside.tallies(process), version.tallies);

  return topology(
    'trial',
    (t) => {
      const folded = t
        .source('sensors', outside.sensors(process), logOn(homes[0]))
        .keyBy(seriesOf)
        .pipe('check', check, early('check'))
        .pipe('fold', folding, early('fold'));
      let path = folded;
      if (design.hasAsyncStep) path = path.pipe('lookup', lookingUp(process, outside.dice), early('lookup'));
      if (bufferOn) path = path.buffer('buffer', logOn(bufferOn));
      const refolded = path.pipe('refold', folding, version.refold);
      refolded.sink('ordered', outside.ordered(process), version.ordered);
      refolded
        .keyBy((reading) => {
          if (defeatsKey(reading) && !outside.isMended) throw new Error('its key has a bug');
          return recountKeyOf(reading);
        })
        .pipe('recount', recounting(outside), version.ordered)
        .sink('recounts', outside.tallies(process), version.refold);

      if (tally === 'none') return;
      const extra = t.source('extra', outside.sensors(process), logOn(homes[1]));
      addTally(tally === 'buffered' ? folded.buffer('spill', logOn(homes[0])) : folded, extra);
    },
    { checkpointMs, syncMs },
  );
}
