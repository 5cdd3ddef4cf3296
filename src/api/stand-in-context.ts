import { randomBytes, randomUUID } from 'node:crypto';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { StepContext } from './context.js';

/** A context for running a part outside a cluster. Its `storeDir` is created only if the part writes there. */
export function standInContext<More extends object>(
  overrides?: Partial<StepContext> & More,
): StepContext & More {
  return {
    topology: 'test',
    step: 'step',
    instance: 0,
    node: 'test',
    onEach: false,
    simulated: false,
    replaying: false,
    topicPrefix: '',
    storeDir: join(tmpdir(), `freshet-test-${randomUUID()}`),
    broker: { urls: [] },
    sealKey: randomBytes(32),
    signal: new AbortController().signal,
    warn: () => {},
    ...(overrides as More),
  };
}
