import { setImmediate as settle } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { freshFileIn } from '../../src/coordinator/leadership.js';
import { deferred } from '../../src/platform/async.js';
import { JobStore, KEPT_VERSIONS } from '../../src/server/job/job-store.js';
import { Job } from '../../src/server/job/job.js';
import { assertTransition } from '../../src/server/job/state.js';
import { Fenced } from '../../src/stores/checkpoints/epochs.js';

const versionOf = (code, config = {}) => ({
  source: 'mine.ts',
  bundle: { code },
  topology: { format: 1 },
  config,
});

class MemoryStore {
  /** The contents after each write, which is what a crash at that moment would leave. */
  history = [];
  isFull = false;

  constructor(blobs = new Map()) {
    this.blobs = blobs;
  }

  get = async (name) => this.blobs.get(name);
  list = async (prefix) => [...this.blobs.keys()].filter((name) => name.startsWith(prefix)).sort();
  delete = async (name) => void (this.blobs.delete(name), this.history.push(new Map(this.blobs)));
  putIfAbsent = async (name, bytes) => !this.blobs.has(name) && (await this.put(name, bytes), true);
  put = async (name, bytes) => {
    if (this.isFull) throw new Error('disk full');
    this.history.push(new Map(this.blobs.set(name, bytes)));
  };
}

class FakeExecution {
  started = deferred();
  failed = deferred();
  drained = Promise.resolve();
  coordinator = { failure: this.failed.promise, status: () => ({ ready: true }) };

  constructor(version, isRedeployment) {
    Object.assign(this, { version, isRedeployment, code: version.bundle.code });
  }

  start = () => this.started.promise;
  watchConfig = (rescale) => void (this.rescale = rescale);

  async stop({ drain, successor }) {
    this.stoppedWith = { drain, successor: successor?.bundle.code };
    await this.drained;
    return { status: {} };
  }
}

/** A job whose executions and timers do only what the test tells them to. */
async function open({ isService = true, blobs = new MemoryStore() } = {}) {
  const [states, messages, timers] = [[], [], new Set()];
  const after = (ms, action) => {
    const timer = { ms, action };
    timers.add(timer);
    return () => timers.delete(timer);
  };
  const store = await JobStore.open(blobs);
  const job = new Job(
    { name: 'mine' },
    {
      store,
      isService,
      loadVersion: async (entry, deletions) => ({ ...(await store.read(entry)), config: deletions }),
      createExecution: (version, isRedeployment) => new FakeExecution(version, isRedeployment),
      queueProblem: () => undefined,
      clock: { now: () => 0, monotonic: () => 0, after },
      log: (_, message) => messages.push(message),
    },
  );
  job.on('state', (state) => states.push(state));
  const step = (action) => (argument) => (action(argument), settle());
  const outcomes = [];
  const note = (promise) => outcomes.push(promise.catch(({ message }) => message));
  const deploy = (code, config) => (note(job.deploy(versionOf(code, config), 5_000)), settle());
  const becomeReady = step(() => job.execution.started.resolve());
  return {
    ...{ job, blobs, states, messages, deploy, becomeReady },
    outcomes: () => Promise.all(outcomes),
    run: (code, config) => deploy(code, config).then(becomeReady),
    rollback: step((withState) => note(job.rollback(withState))),
    fail: step((error) => job.execution.failed.reject(typeof error === 'string' ? new Error(error) : error)),
    timers: () => [...timers].map(({ ms }) => ms),
    fireTimer: step(() => [...timers].slice(0, 1).forEach((timer) => (timers.delete(timer), timer.action()))),
  };
}

test('a job deploys, runs, and drains when it is stopped', async () => {
  const { job, states, run, outcomes, timers } = await open();
  await run('v1');
  const { execution } = job;
  await job.stop();
  expect(await outcomes()).toEqual([1]);
  expect(states).toEqual(['deploying', 'running', 'stopped']);
  expect(execution).toMatchObject({ isRedeployment: false, stoppedWith: { drain: true } });
  expect(job.status()).toMatchObject({ state: 'stopped', version: 1, ready: false });
  expect(timers()).toEqual([]);
});

test('a job whose drain fails is stopped all the same, and says why', async () => {
  const { job, run } = await open();
  await run('v1');
  job.execution.stop = () => Promise.reject(new Error('disk gone'));
  await expect(job.stop()).rejects.toThrow('disk gone');
  expect(job.status()).toMatchObject({ state: 'stopped', ready: false });
});

test('a version that becomes ready after the stop never runs', async () => {
  const { job, states, deploy, outcomes } = await open();
  await deploy('v1');
  const { execution } = job;
  await job.stop();
  execution.started.resolve();
  await settle();
  expect(states).toEqual(['deploying', 'stopped']);
  expect(await outcomes()).toEqual(['version 1 was not deployed: the topology was stopped first']);
});

test('under run, a first version that cannot start fails the job for good, with no drain', async () => {
  const { job, states, deploy, fail, timers } = await open({ isService: false });
  await deploy('v1');
  const { execution } = job;
  await fail('refused');
  expect(job).toMatchObject({ hasRun: false, failure: { error: { message: 'refused' } } });
  expect([states, execution.stoppedWith, timers()]).toEqual([['deploying', 'failed'], { drain: false }, []]);
});

test('a new version takes over the sources, and is not rolled back once it has run', async () => {
  const { job, states, run, fail } = await open();
  await run('v1');
  const first = job.execution;
  await run('v2');
  expect(first.stoppedWith).toEqual({ drain: true, successor: 'v2' });
  await fail('store lost');
  expect(states).toEqual(['deploying', 'running', 'deploying', 'running', 'failed']);
  expect(job.status()).toMatchObject({ version: 2, health: { problems: [{ message: 'store lost' }] } });
});

test('a version that fails is rolled back to its savepoint, and nothing is deleted again', async () => {
  const { job, states, outcomes, becomeReady, run, deploy, fail } = await open();
  await run('v1', { fresh: true, discard: ['old'] });
  await deploy('v2');
  const { take } = job.execution.version.config.savepoints;
  await deploy('v3');
  await fail('no licence');
  expect(job.execution.version.config).toEqual({
    savepoints: { onNotUndone: expect.any(Function), undo: take },
  });
  await becomeReady();
  expect(states).toEqual(['deploying', 'running', 'deploying', 'deploying', 'recovering', 'running']);
  expect((await outcomes()).at(-1)).toBe('version 3 was not deployed: no licence; version 1 is running');
  expect(job.store.record).toMatchObject({ current: 1, versions: [{ version: 1 }], undo: undefined });
});

test('a version that is not ready in time is rolled back', async () => {
  const { job, messages, run, deploy, fireTimer } = await open();
  await run('v1');
  await deploy('v2');
  await fireTimer();
  expect(messages.at(-1)).toBe('it was not ready within 5 s; going back to the version before');
  expect(job.execution.code).toBe('v1');
});

test('a deploy that cannot be stored leaves the running version alone', async () => {
  const { job, blobs, states, run, deploy, outcomes } = await open();
  await run('v1');
  blobs.isFull = true;
  await deploy('v2');
  expect([await outcomes(), states.at(-1), job.execution.stoppedWith]).toEqual([
    [1, 'disk full'],
    'running',
    undefined,
  ]);
});

test('a failed job is tried again with backoff, unless another server has taken it over', async () => {
  const { job, run, fail, timers, fireTimer } = await open();
  await run('v1');
  for (const waitMs of [1_000, 2_000, 4_000]) {
    await fail('store lost');
    expect(timers()).toEqual([waitMs]);
    await fireTimer();
  }
  await fail(new Fenced());
  expect([job.state, timers()]).toEqual(['failed', []]);
});

test('rollback steps back through the versions, and only on request restores their state', async () => {
  const { job, run, rollback, becomeReady, outcomes } = await open();
  for (const code of ['v1', 'v2', 'v3']) await run(code);
  const { savepoint } = job.store.entry(2);
  await rollback(false);
  expect(job.execution.version.config.savepoints.restore).toBeUndefined();
  await becomeReady();
  await rollback(true);
  expect(job.execution).toMatchObject({
    code: 'v1',
    version: { config: { savepoints: { restore: savepoint } } },
  });
  await becomeReady();
  await rollback(false);
  expect((await outcomes()).slice(3)).toEqual([2, 1, '"mine" has no earlier version to go back to']);
});

test('only the newest versions are kept', async () => {
  const { job, blobs, run } = await open();
  for (let n = 1; n <= KEPT_VERSIONS + 5; n++) await run(`v${n}`);
  expect(job.store.record.versions.map(({ version }) => version)[0]).toBe(6);
  expect(await blobs.list('job/versions/')).toHaveLength(KEPT_VERSIONS);
});

test('a crash after any write of a deploy leaves the old version or the new one', async () => {
  const { blobs, run } = await open();
  await run('v1');
  blobs.history.length = 0;
  await run('v2');
  const resumed = [];
  for (const left of blobs.history) {
    const { job, becomeReady } = await open({ blobs: new MemoryStore(left) });
    await job.resume();
    await becomeReady();
    resumed.push(`${job.state} ${job.status().version} ${job.execution.code}`);
  }
  expect([...new Set(resumed)]).toEqual(['running 1 v1', 'running 2 v2']);
});

test('after a crash, a fresh start is made again only if it was not finished', async () => {
  const { blobs, run, deploy } = await open();
  await run('v1');
  await freshFileIn(blobs).write('earlier');
  await deploy('v2', { fresh: true });
  const isFreshAfterCrash = async () => {
    const { job } = await open({ blobs });
    await job.resume();
    return job.execution.version.config.fresh;
  };
  expect(await isFreshAfterCrash()).toBe(true);
  await freshFileIn(blobs).write('this one');
  expect(await isFreshAfterCrash()).toBe(false);
});

test('a server resumes what ran when it closed, with the version of any run since', async () => {
  const { job, blobs, run } = await open();
  await run('v1');
  await job.close();
  for (const code of ['v2', 'v2']) await (await open({ blobs, isService: false })).run(code);
  const second = await open({ blobs });
  await second.job.resume();
  expect([second.job.execution.code, second.job.status().version]).toEqual(['v2', 2]);
  await second.job.stop();
  const third = await open({ blobs });
  await third.job.resume();
  expect(third.job.state).toBe('stopped');
});

test('a rescale returns to running, even if it fails', async () => {
  const { job, states, run } = await open();
  await run('v1');
  await expect(job.execution.rescale(() => Promise.reject(new Error('no')))).rejects.toThrow('no');
  expect(states.slice(1)).toEqual(['running', 'rescaling', 'running']);
});

test('a rescale that outlasts its execution leaves the next deployment alone', async () => {
  const { job, states, run, deploy } = await open();
  await run('v1');
  const change = deferred();
  const rescaled = job.execution.rescale(() => change.promise);
  await deploy('v2');
  change.resolve();
  await rescaled;
  expect(states.slice(1)).toEqual(['running', 'rescaling', 'deploying']);
});

test.each([
  ['stopped', 'running'],
  ['deploying', 'rescaling'],
  ['running', 'recovering'],
  ['recovering', 'recovering'],
  ['failed', 'running'],
])('a job cannot go from %s to %s', (from, to) => {
  expect(() => assertTransition(from, to)).toThrow(`cannot go from ${from} to ${to}`);
});
