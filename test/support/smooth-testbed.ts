// `smooth` and its variants on Mosquitto, with a `NumberedClient` to check the results.
import { join } from 'node:path';
import { ROOT, tempDir, tempFile } from './basics.js';
import type { Hindrance } from './hindered-smooth.js';
import { startMosquitto } from './mosquitto.js';
import { NumberedClient } from './numbered.js';
import { type RunProcess, spawnRun } from './run.js';

/** A topology to run in place of `smooth`. */
interface Variant {
  file?: string;
  env?: NodeJS.ProcessEnv;
}

/** `smooth` with traps. The topology's file says what `shape` can hold. */
export const variant = (shape: object = {}): Variant => ({
  file: join(ROOT, 'test/fixtures/faults/variant.ts'),
  env: { VARIANT: JSON.stringify(shape) },
});

export const hindered = (hindrance: Hindrance): Variant => ({
  file: join(ROOT, 'test/support/hindered-smooth.ts'),
  env: { HINDRANCE: JSON.stringify(hindrance) },
});

/** A Mosquitto with these lines of `config`, a client on it, and a data directory that all runs share. */
export async function smoothTestbed({
  config = [] as string[],
  dataDir = tempDir(),
  wideWindow = true,
} = {}) {
  const broker = await startMosquitto({ config });
  const client = await NumberedClient.connect(broker.url, { wideWindow });
  const spawn = ({ file = 'smooth', env }: Variant = {}, ...args: string[]): RunProcess =>
    spawnRun(file, ['--broker', broker.url, ...args], { dataDir, env });
  async function start(...args: Parameters<typeof spawn>): Promise<RunProcess> {
    const run = spawn(...args);
    await run.ready();
    return run;
  }
  return { broker, client, dataDir, spawn, start };
}

/** The source of an operator as a user would write it. It gives what `NumberedClient` expects. */
export const OWN_KALMAN = `
import { defineOperator } from 'freshet';
import { map as each } from 'rxjs';

const ownKalman = defineOperator('own-kalman', {
  state: {},
  implementations: {
    plain: ({ state }) =>
      each((reading) => {
        const [mean, variance, count] = state.get() ?? [reading.value, 30, 0];
        const gain = (variance + 0.125) / (variance + 0.125 + 0.32);
        const value = mean + gain * (reading.value - mean);
        state.set([value, 0.32 * gain, count + 1]);
        return { ...reading, value, count: count + 1 };
      }),
  },
});
`;

/** `smooth` with a user's own filter. With its sink on `edge`, the whole topology is a standalone region. */
export const smoothTo = (sinkNode: string): string =>
  tempFile(
    'smooth.ts',
    `${OWN_KALMAN}
    import { topology } from 'freshet';
    import { fromMqtt, senmlParse, series, toMqtt } from 'freshet/operators';
    export default topology('smooth', (t) => {
      t.source('sensors', fromMqtt('sensors/#'), { on: 'edge' })
        .pipe('parse', senmlParse(), { on: 'edge' })
        .keyBy(series)
        .pipe('kalman', ownKalman, { on: '${sinkNode}' })
        .sink('smoothed', toMqtt(), { on: '${sinkNode}' });
    });`,
  );
