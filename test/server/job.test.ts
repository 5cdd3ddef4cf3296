import { setImmediate as settle } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { deferred } from '../../src/platform/async.js';
import { Job } from '../../src/server/job/job.js';
import { assertTransition } from '../../src/server/job/state.js';

const versionOf = (name, config = {}) => ({ name, source: 'mine.ts', files: [`${name}.ts`], config });

class FakeExecution {
  started = deferred();
  failed = deferred();
  drained = Promise.resolve();
  coordinator = { failure: this.failed.promise };

  constructor(version, isRedeployment) {
    Object.assign(this, { version, isRedeployment });
  }

  start = () => this.started.promise;
  watchConfig = (rescale) => void (this.rescale = rescale);

  async stop({ drain }) {
    this.stoppedWith = { drain };
    await this.drained;
    return { status: this.version.name };
  }
}

/** Runs a job whose executions do only what the test tells them to. */
function start(config) {
  const [states, messages] = [[], []];
  let saved;
  const job = new Job(versionOf('v1', config), {
    createExecution: (version, isRedeployment) => new FakeExecution(version, isRedeployment),
    nextVersion: () => (saved = deferred()).promise,
    log: (_, message) => messages.push(message),
  });
  job.on('state', (state) => states.push(state));
  const step = (action) => (argument) => (action(argument), settle());
  return {
    job,
    states,
    messages,
    result: job.run(),
    becomeReady: step(() => job.execution.started.resolve()),
    fail: step((message) => job.execution.failed.reject(new Error(message))),
    save: step((name) => saved.resolve(versionOf(name))),
  };
}

test('a job deploys, runs, and drains when it is stopped', async () => {
  const { job, states, result, becomeReady } = start();
  await becomeReady();
  job.stop();
  expect(await result).toEqual({ status: 'v1', hasRun: true });
  expect(states).toEqual(['deploying', 'running', 'stopped']);
  expect(job.execution).toMatchObject({ isRedeployment: false, stoppedWith: { drain: true } });
});

test('a version that becomes ready after the stop never runs', async () => {
  const { job, states, result, becomeReady } = start();
  job.stop();
  expect(await result).toMatchObject({ hasRun: false });
  await becomeReady();
  expect(states).toEqual(['deploying', 'stopped']);
});

test('a first version that cannot start fails the job, with no drain', async () => {
  const { job, states, result } = start();
  job.execution.started.reject(new Error('refused'));
  expect(await result).toMatchObject({ hasRun: false, error: { message: 'refused' } });
  expect(states).toEqual(['deploying', 'failed']);
  expect(job.execution.stoppedWith).toEqual({ drain: false });
});

test('a saved version replaces the running one, and is not rolled back once it has run', async () => {
  const { job, states, messages, result, becomeReady, save, fail } = start();
  await becomeReady();
  const first = job.execution;
  await save('v2');
  expect(first.stoppedWith).toEqual({ drain: true });
  expect(job.execution).toMatchObject({ version: { name: 'v2' }, isRedeployment: true });
  await becomeReady();
  await fail('store lost');
  expect(await result).toMatchObject({ status: 'v2', error: { message: 'store lost' } });
  expect(states).toEqual(['deploying', 'running', 'deploying', 'running', 'failed']);
  expect(messages).toEqual(['mine.ts has changed: deploying it again']);
});

test('a version that fails to deploy is rolled back, and nothing is deleted again', async () => {
  const { job, states, messages, becomeReady, save, fail } = start({ fresh: true, discard: ['old'] });
  await becomeReady();
  await save('v2');
  await save('v3');
  await fail('no licence');
  await becomeReady();
  expect(states).toEqual(['deploying', 'running', 'deploying', 'deploying', 'recovering', 'running']);
  expect(messages.at(-1)).toBe('no licence; going back to the version before');
  expect(job.execution.version).toMatchObject({
    name: 'v1',
    files: ['v1.ts', 'v3.ts'],
    config: { fresh: false, discard: [] },
  });
});

test('a rollback that fails ends the job', async () => {
  const { states, result, becomeReady, save, fail } = start();
  await becomeReady();
  await save('v2');
  await fail('no licence');
  await fail('disk full');
  expect(await result).toMatchObject({ hasRun: true, error: { message: 'disk full' } });
  expect(states.slice(-2)).toEqual(['recovering', 'failed']);
});

test('a stop during the drain for a new version wins', async () => {
  const { job, states, result, becomeReady, save } = start();
  await becomeReady();
  const drain = deferred();
  job.execution.drained = drain.promise;
  await save('v2');
  job.stop();
  drain.resolve();
  expect(await result).toMatchObject({ status: 'v1' });
  expect(states).toEqual(['deploying', 'running', 'stopped']);
});

test('a rescale returns to running, even if it fails', async () => {
  const { job, states, becomeReady } = start();
  await becomeReady();
  await expect(job.execution.rescale(() => Promise.reject(new Error('no')))).rejects.toThrow('no');
  expect(states.slice(1)).toEqual(['running', 'rescaling', 'running']);
});

test('a rescale that outlasts its execution leaves the next deployment alone', async () => {
  const { job, states, becomeReady, save } = start();
  await becomeReady();
  const change = deferred();
  const rescaled = job.execution.rescale(() => change.promise);
  await save('v2');
  change.resolve();
  await rescaled;
  expect(states.slice(1)).toEqual(['running', 'rescaling', 'deploying']);
});

test.each([
  ['stopped', 'running'],
  ['deploying', 'rescaling'],
  ['running', 'recovering'],
  ['recovering', 'recovering'],
  ['failed', 'deploying'],
])('a job cannot go from %s to %s', (from, to) => {
  expect(() => assertTransition(from, to)).toThrow(`cannot go from ${from} to ${to}`);
});
