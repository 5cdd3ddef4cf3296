import { afterAll, onTestFinished, vi } from 'vitest';
import { setOutermostScope } from './cleanup.js';

setOutermostScope((cleanup) =>
  onTestFinished(async ({ task }) => void (await cleanup(task.result?.state === 'fail'))),
);

// The next file may run in the same process.
afterAll(() => void vi.useRealTimers().restoreAllMocks().unstubAllEnvs().unstubAllGlobals().resetModules());
