// `smooth`, with a slow step before its filter. BENCH_STEP says how that step is slow.
import { randomBytes } from 'node:crypto';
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

const { waitMs, computeMs, effects, addsBytes } = JSON.parse(process.env.BENCH_STEP!) as {
  waitMs?: number;
  computeMs?: number;
  effects?: boolean;
  /** In place of the slow step, each reading crosses from the edge to the cloud with this much padding. */
  addsBytes?: number;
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
  const readings = t
    .source('sensors', fromMqtt('sensors/#'))
    .pipe('parse', senmlParse())
    .pipe('numbers', filter(isNumeric))
    .keyBy(series);
  const slowed = addsBytes
    ? readings
        .pipe(
          'pad',
          map((reading) => ({ reading, padding: randomBytes(addsBytes) })),
          { on: 'edge' },
        )
        .pipe(
          'unpad',
          map(({ reading }) => reading),
          { on: 'cloud' },
        )
    : readings.pipe('slow', slow);
  slowed.pipe('kalman', kalman()).sink('smoothed', toMqtt());
});
