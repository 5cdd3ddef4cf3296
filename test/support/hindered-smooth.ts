// `smooth` with sinks that can be held back from outside, as `Hindrance` says.
import { defineSink, topology, type LogOptions, type Sink } from 'freshet';
import { fromMqtt, isNumeric, kalman, senmlParse, series, toMqtt, type Reading } from 'freshet/operators';
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { filter } from 'rxjs';

/** Given as JSON in `HINDRANCE`. Each file takes effect for as long as it exists. */
export interface Hindrance {
  /** Keeps the sink to 100 results a second. */
  slowFile?: string;
  /** Stalls the sink. */
  stallFile?: string;
  /** Adds a second sink, `archive`, behind a buffer, and stalls it. */
  archiveStallFile?: string;
  log?: LogOptions;
}

const SLOW_MS_A_RESULT = 10;
const POLL_MS = 20;

const { slowFile, stallFile, archiveStallFile, log } = JSON.parse(process.env.HINDRANCE ?? '{}') as Hindrance;

function hindered<T>(sink: Sink<T>, files: Pick<Hindrance, 'slowFile' | 'stallFile'>): Sink<T> {
  const holds = (file: string | undefined): boolean => !!file && existsSync(file);
  return defineSink('hindered', {
    maxBatch: 100,
    catchUpRate: sink.catchUpRate,
    timeoutMs: Infinity,
    async open(context) {
      const writer = await sink.open(context);
      return {
        async write(batch, signal) {
          while (holds(files.stallFile)) await sleep(POLL_MS, undefined, { signal });
          if (holds(files.slowFile)) await sleep(SLOW_MS_A_RESULT * batch.length, undefined, { signal });
          await writer.write(batch, signal);
        },
      };
    },
  });
}

export default topology('smooth', (t) => {
  const estimates = t
    .source('sensors', fromMqtt('sensors/#'), { on: 'edge', ...log })
    .pipe('parse', senmlParse())
    .pipe(
      'numbers',
      filter((reading: Reading) => isNumeric(reading)),
    )
    .keyBy(series)
    .pipe('kalman', kalman());

  estimates.sink('smoothed', hindered(toMqtt(), { slowFile, stallFile }), { on: 'cloud' });
  if (archiveStallFile) {
    estimates
      .buffer('spool', { on: 'edge' })
      .sink('archive', hindered(toMqtt(), { stallFile: archiveStallFile }), { on: 'cloud' });
  }
});
