import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';
import userConfig from './templates/project/vitest.config.mjs';

const ROOT = fileURLToPath(new URL('.', import.meta.url)).replaceAll('\\', '/');
const BUILT = /^((?:src|operators|simulation)\/.*)\.ts$/;

/**
 * Tests get Freshet's code from dist/, and Node loads it without Vite. That is faster, and gives a test the same copy
 * of each module that a topology's bundle imports. It also means that `vi.mock` cannot replace one.
 */
const builtCode = {
  name: 'built-code',
  enforce: 'pre',
  async resolveId(id, importer) {
    if (/^freshet(\/|$)/.test(id)) return createRequire(`${ROOT}dist/`).resolve(id);
    if (!id.startsWith('.')) return undefined;
    const source = await this.resolve(id, importer);
    const [, path] = BUILT.exec(source?.id.replace(ROOT, '')) ?? [];
    return path ? `${ROOT}dist/${path}.js` : source;
  },
};

// Time-outs only end a hung test, so they are far above what a slow machine needs.
const project = (name, include, testTimeout, more) => ({
  extends: true,
  test: { name, include, testTimeout, hookTimeout: testTimeout, ...more },
});

/** A file that takes minutes would end the run alone if it started last. */
const SLOWEST = /trials\/(package|docs|faults-pressure|hosts-uplink|dataflows|health|simulation|hosts)\.test/;

class SlowestFirst extends BaseSequencer {
  async sort(files) {
    const isSlow = ({ moduleId }) => SLOWEST.test(moduleId);
    return (await super.sort(files)).sort((a, b) => isSlow(b) - isSlow(a));
  }
}

export default defineConfig({
  plugins: [builtCode, ...userConfig.plugins],
  test: {
    sequence: { sequencer: SlowestFirst },
    server: { deps: { external: [/\/dist\/(src|operators|simulation)\//] } },
    setupFiles: ['test/support/vitest-setup.ts'],
    // The workers are sized for two cores: an e2e test keeps about 70% of a core busy, and a trial about half.
    projects: [
      project('unit', ['test/**/*.test.ts', '{examples,templates}/**/*.test.ts'], 60_000, {
        exclude: ['test/{e2e,trials,fixtures}/**'],
        maxWorkers: 3,
        // A worker then loads and compiles the engine once for all its files.
        isolate: false,
      }),
      project('e2e', ['test/e2e/**/*.test.ts'], 180_000, { maxWorkers: 3 }),
      project('trials', ['test/trials/**/*.test.ts'], 600_000, {
        maxWorkers: 4,
        sequence: { groupOrder: 1 },
      }),
    ],
  },
});
