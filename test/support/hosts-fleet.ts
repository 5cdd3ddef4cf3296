import { randomBytes } from 'node:crypto';
import { onTestFinished } from 'vitest';
import { NumberedClient } from '../../bench/support/numbered.js';
import { tempDir } from './basics.js';
import { spawnRun, startVerb, tempFile } from './run.js';

export const remote = (...ids) => ids.map((id) => ({ id, remote: true }));

/**
 * Starts the nodes and runs of one cluster, with its key and these broker flags. Options are those of
 * `startVerb`, and `dataDir`: a `Host` will do.
 */
export function fleet(brokerFlags, sharedEnv = {}) {
  const key = randomBytes(32).toString('hex');
  const optionsFrom = ({ env, wrapper, cwd, dataDir = tempDir() } = {}) => {
    return { env: { FRESHET_KEY: key, ...sharedEnv, ...env }, wrapper, cwd, dataDir };
  };
  return {
    key,
    node(name, args = [], given) {
      const { dataDir, ...options } = optionsFrom(given);
      return startVerb(['node', '--name', name, '--data-dir', dataDir, ...brokerFlags, ...args], options);
    },
    run(file, nodes, args = [], given) {
      const cluster = tempFile('cluster.json', { nodes });
      return spawnRun(file, ['--cluster', cluster, ...brokerFlags, ...args], optionsFrom(given));
    },
  };
}

/** A `NumberedClient` that ends with the current test. */
export async function numbered(url, options) {
  const client = await NumberedClient.connect(url, options);
  onTestFinished(() => client.close());
  return client;
}

/** The source of an operator as a user would write it. It must give what `NumberedClient` expects. */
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

/** `smooth` with a user's own filter. With its sink on `edge`, all of it stands alone there. */
export const smoothTo = (sinkNode) =>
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
