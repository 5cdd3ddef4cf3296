import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';
import userConfig from './templates/project/vitest.config.mjs';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

// Time-outs only end a hung test, so they are far above what a slow machine needs.
const project = (name, include, testTimeout, more) => ({
  extends: true,
  test: { name, include, testTimeout, hookTimeout: testTimeout, ...more },
});

/** A file that takes minutes would end the run alone if it started last. */
const SLOWEST = /trials\/(package|faults-pressure|hosts-uplink|dataflows|health|simulation|hosts)\.test/;

class SlowestFirst extends BaseSequencer {
  async sort(files) {
    const isSlow = ({ moduleId }) => SLOWEST.test(moduleId);
    return (await super.sort(files)).sort((a, b) => isSlow(b) - isSlow(a));
  }
}

export default defineConfig({
  plugins: userConfig.plugins,
  resolve: {
    alias: [
      { find: /^freshet$/, replacement: here('src/index.ts') },
      { find: /^freshet\/operators$/, replacement: here('operators/index.ts') },
      { find: /^freshet\/rxjs$/, replacement: here('src/api/rxjs/index.ts') },
      { find: /^freshet\/rxjs\/operators$/, replacement: here('src/api/rxjs/operators.ts') },
      { find: /^freshet\/planner$/, replacement: here('src/planner-service/index.ts') },
      { find: /^freshet\/(formats|testing)$/, replacement: here('src/$1/index.ts') },
    ],
  },
  test: {
    sequence: { sequencer: SlowestFirst },
    setupFiles: ['test/support/vitest-setup.ts'],
    // The workers are sized for two cores: an e2e test keeps about 70% of a core busy, and a trial about half.
    projects: [
      project('unit', ['test/**/*.test.ts', '{examples,templates}/**/*.test.ts'], 60_000, {
        exclude: ['test/{e2e,trials,fixtures}/**'],
        maxWorkers: 3,
      }),
      project('e2e', ['test/e2e/**/*.test.ts'], 180_000, { maxWorkers: 3 }),
      project('trials', ['test/trials/**/*.test.ts'], 600_000, {
        maxWorkers: 4,
        sequence: { groupOrder: 1 },
      }),
    ],
  },
});
