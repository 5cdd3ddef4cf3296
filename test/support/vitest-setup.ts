import { onTestFinished } from 'vitest';
import { setOutermostScope } from './cleanup.js';

setOutermostScope((cleanup) =>
  onTestFinished(async ({ task }) => void (await cleanup(task.result?.state === 'fail'))),
);
