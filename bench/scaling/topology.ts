// `smooth`, with a slow step before its filter. BENCH_STEP says how that step is slow.
import { setTimeout as sleep } from 'node:timers/promises';
import { defineOperator, topology } from 'freshet';
import {
  fromMqtt,
  isNumeric,
  kalman,
  type NumericReading,
  senmlParse,
  series,
  toMqtt,
} from 'freshet/operators';
import { filter, map } from 'rxjs';

const { waitMs, computeMs, effects } = JSON.parse(process.env.BENCH_STEP!) as {
  waitMs?: number;
  computeMs?: number;
  effects?: boolean;
};

function compute(reading: NumericReading): NumericReading {
  for (const end = performance.now() + computeMs!; performance.now() < end;);
  return reading;
}

const slow = defineOperator<NumericReading, NumericReading>('slow', {
  effects,
  implementations: {
    slow: (context) =>
      waitMs ? context.async((reading) => sleep(waitMs, reading), { concurrency: 1 }) : map(compute),
  },
});

export default topology('smooth', (t) => {
  t.source('sensors', fromMqtt('sensors/#'))
    .pipe('parse', senmlParse())
    .pipe('numbers', filter(isNumeric))
    .keyBy(series)
    .pipe('slow', slow)
    .pipe('kalman', kalman())
    .sink('smoothed', toMqtt());
});
