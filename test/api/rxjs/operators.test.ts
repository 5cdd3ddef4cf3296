import { defineOperator, emitEach, volatile } from 'freshet';
import * as shipped from 'freshet/operators';
import { testOperator } from 'freshet/testing';
import * as rx from 'rxjs';
import * as operators from 'rxjs/operators';
import { createRequire } from 'node:module';
import { runInNewContext } from 'node:vm';
import { describe, expect, it, vi } from 'vitest';
import { deferred } from '../../../src/platform/async.js';
import { declaresIndex } from '../../../src/api/rxjs/stateful.js';
import { original } from '../../support/in-process/random-pipes.js';
import { until } from '../../support/basics.js';

const byLetter = { keyBy: (value) => value[0] };
const joined = () => rx.scan((all, value) => all + value, '');
const failOn = (bad) =>
  rx.map((value) => {
    if (String(value).endsWith(bad)) throw new Error('bad');
    return value;
  });
const own = (build, spec = {}) => defineOperator('own', { ...spec, implementations: { only: build } });
const words = (text) => text.trim().split(/\s+/);

/** Pushes each value, with a restart after it. */
async function outputOf(operator, values, options = byLetter) {
  const h = await testOperator(operator, options);
  for (const value of values) {
    await h.push(value);
    await h.restart();
  }
  return h.output;
}

describe('every export of RxJS', () => {
  const DURABLE =
    words(`scan pairwise distinct distinctUntilChanged distinctUntilKeyChanged skip skipWhile take
    takeWhile bufferCount bufferTime debounceTime throttleTime auditTime sampleTime delay map filter partition
    mergeMap flatMap mergeMapTo mergeAll concatMap concatMapTo concatAll catchError`);
  const HOLDS_NOTHING = words(`tap ignoreElements merge mergeWith share mapTo pluck finalize materialize
    dematerialize timestamp throwIfEmpty`);
  const other = [original.NEVER];
  const selector = [() => original.NEVER];
  const REFUSED = Object.entries({
    [`count max min toArray last isEmpty single defaultIfEmpty endWith first switchAll exhaust exhaustAll combineAll
      combineLatestAll zipAll publishBehavior publishLast publish publishReplay shareReplay retry repeat
      timeInterval`]: [],
    'takeLast skipLast elementAt windowCount windowTime timeout startWith': [5],
    [`reduce every find findIndex bufferWhen windowWhen switchMap exhaustMap expand mergeScan switchScan retryWhen
      repeatWhen audit debounce throttle delayWhen groupBy connect`]: selector,
    [`sequenceEqual concat concatWith onErrorResumeNext onErrorResumeNextWith buffer window combineLatest
      combineLatestWith withLatestFrom zip zipWith race raceWith switchMapTo sample skipUntil takeUntil`]:
      other,
    'bufferToggle windowToggle': [...other, ...selector],
    'observeOn subscribeOn': [original.asyncScheduler],
    timeoutWith: [5, ...other],
    multicast: [() => new original.Subject()],
  }).flatMap(([names, args]) => words(names).map((name) => [name, args]));
  const COMBINING = words('combineLatest zip forkJoin concat race onErrorResumeNext');
  const TIMERS = words('interval timer');
  const NO_OPERATOR =
    words(`observable animationFrames asap asapScheduler async asyncScheduler queue queueScheduler
    animationFrame animationFrameScheduler pipe noop identity isObservable lastValueFrom firstValueFrom bindCallback
    bindNodeCallback connectable defer empty from fromEvent fromEventPattern generate iif never of pairs range
    throwError using scheduled config`);

  it('is sorted, and is still exported', () => {
    const originalOperators = createRequire(import.meta.url)('rxjs/operators');
    const refused = [...REFUSED.map(([name]) => name), 'refCount'];
    const sorted = new Set([DURABLE, HOLDS_NOTHING, refused, COMBINING, TIMERS, NO_OPERATOR].flat());
    for (const [theirs, ours] of [
      [original, rx],
      [originalOperators, operators],
    ]) {
      const names = Object.keys(theirs);
      expect(names.filter((name) => !/^[A-Z]/.test(name) && !sorted.has(name))).toEqual([]);
      expect(names.filter((name) => ours[name] === undefined)).toEqual([]);
      const wrapped = [...DURABLE, ...refused].filter((name) => name in theirs);
      expect(wrapped.filter((name) => ours[name] === theirs[name])).toEqual([]);
    }
  });

  it.each(REFUSED)('refuses %s', async (name, args) => {
    let operator = (operators[name] ?? rx[name])(...args);
    if (name === 'connect') operator = rx.connect((shared) => shared);
    else if (/^(publish|multicast)/.test(name)) operator = rx.pipe(operator, rx.refCount());
    await expect(testOperator(operator)).rejects.toThrow(
      new RegExp(`step "operator": ${name} .*Use .*volatile`),
    );
  });

  it.each(COMBINING)('refuses %s of the input', async (name) => {
    await expect(testOperator((source) => rx[name](source, rx.NEVER))).rejects.toThrow(`: ${name} holds`);
  });

  it.each(TIMERS)('refuses %s beside or in place of the input', async (name) => {
    for (const operator of [
      (source) => rx.merge(source, rx[name](5)),
      rx.mergeWith(rx[name](5)),
      () => rx[name](5),
    ])
      await expect(testOperator(operator)).rejects.toThrow(`: ${name} is a timer`);
  });
});

describe('refusals', () => {
  it.each([
    ['another scheduler', () => rx.delay(5, rx.queueScheduler)],
    ['with flushes', () => rx.distinct(undefined, rx.NEVER)],
    ['creation interval', () => rx.bufferTime(10, 5)],
    ['an instance of URL', () => rx.scan((url) => url, new URL('mqtt://localhost'))],
    ['at each start', () => (source) => rx.merge(rx.of(0), source).pipe(rx.pairwise())],
    ['reduce holds', () => own((context) => () => context.wakes.pipe(rx.reduce(Math.max)))],
    ["RxJS's own scan", () => original.scan(Math.max)],
    ["RxJS's own mergeMap", () => original.concatMap((value) => [value])],
    ['state: {}', () => own(joined, { effects: true })],
  ])('name the cause: %s', async (cause, make) => {
    await expect(testOperator(make())).rejects.toThrow(cause);
  });

  it('include what makes an operator, where it was not called', async () => {
    for (const maker of [shipped.kalman, shipped.tumblingWindow, rx.map, rx.scan, rx.pairwise, rx.tap])
      await expect(testOperator(maker)).rejects.toThrow('call it with ()');
  });

  it('are lifted by volatile, which keeps one state for the task until it stops', async () => {
    const h = await testOperator(rx.pipe(volatile(rx.pipe(rx.startWith(), joined())), rx.skip(1)), byLetter);
    await h.push('a', 'b', 'a');
    await h.restart();
    await h.push('b');
    expect([h.output, h.warnings]).toEqual([['aba', 'b'], []]);
  });

  it('spare a durable operator after a volatile one that emits late', async () => {
    const h = await testOperator(rx.pipe(volatile(rx.delay(1)), joined()), byLetter);
    for (const value of ['a', 'b', 'a']) {
      const { length } = h.output;
      await h.push(value);
      await until(() => h.output.length > length);
    }
    expect([h.output, h.warnings]).toEqual([['a', 'b', 'aa'], []]);
  });
});

describe("a step's own pipe", () => {
  const sum = joined();
  const passOn = emitEach((value, emit) => emit(value));
  it.each([
    ['one operator twice', rx.pipe(sum, sum), ['a', 'b', 'aaa']],
    [
      'defer',
      (source) =>
        rx.defer(() =>
          source.pipe(
            passOn,
            operators.scan((a, b) => a + b),
          ),
        ),
      ['a', 'b', 'aa'],
    ],
    ['a fork', (source) => rx.merge(source.pipe(sum), source.pipe(rx.skip(1))), ['a', 'b', 'aa', 'a']],
    ['partition', (source) => rx.partition(source, (_, index) => index === 0)[1], ['a']],
    ['an operator with no state of its own', own(joined), ['a', 'b', 'aa']],
    ['an operator with effects', own(joined, { effects: true, state: {} }), ['a', 'b', 'aa']],
  ])('may hold %s', async (_, operator, expected) => {
    expect(await outputOf(operator, ['a', 'b', 'a'])).toEqual(expected);
  });

  it("includes wakes, and is apart from the operator's own state", async () => {
    const build = (context) => (source) =>
      rx.merge(
        source.pipe(
          rx.tap(() => context.state.wakeAt(context.now + 5)),
          rx.ignoreElements(),
        ),
        context.wakes.pipe(
          rx.tap(() => context.state.delete()),
          rx.map((_, index) => context.key + index),
        ),
      );
    const h = await testOperator(own(build, { state: { timers: true } }), byLetter);
    for (const value of ['a', 'b', 'a']) {
      await h.push(value);
      await h.restart();
      await h.advance(5);
    }
    expect(h.output).toEqual(['a0', 'b0', 'a1']);
  });

  it('leaves out plain code, even while it is being subscribed to', async () => {
    const operator = (source) =>
      rx.defer(() => {
        let total;
        rx.range(1, Infinity)
          .pipe(rx.take(3), rx.pairwise(), rx.count())
          .subscribe((n) => (total = n));
        return source.pipe(rx.map((value) => value + total));
      });
    expect(await outputOf(operator, ['a', 'a'])).toEqual(['a2', 'a2']);
  });
});

describe('an index', () => {
  it.each([
    ['a default', (value, index = 0) => value + index],
    ['a default after a pattern', ([value = ')'], index = 0) => value + index],
    ['a rest parameter', (...args) => args.join('')],
  ])('is kept for each key where it has %s', async (_, project) => {
    expect(await outputOf(rx.map(project), ['a', 'b', 'a'])).toEqual(['a0', 'b0', 'a1']);
  });

  it.each([
    'v => f(v, 1)',
    'async v => f(v, 1)',
    '({ a, ...b }) => f(a, b)',
    '(v = [1, ","] /* , i */,) => v',
    'function (v) { return [v, 1]; }',
  ])('is not declared by %s', (source) => {
    expect(declaresIndex(runInNewContext(`(${source})`))).toBe(false);
  });
});

describe('an error', () => {
  it('costs its tuple, and resets nothing', async () => {
    const h = await testOperator(
      rx.pipe(failOn('!'), joined(), rx.share(), failOn('?'), rx.skip(1)),
      byLetter,
    );
    await h.push('a1', 'a!', 'a?', 'a2');
    expect([h.output, h.rejected.map(({ value }) => value)]).toEqual([['a1a?a2'], ['a!', 'a?']]);
  });

  it('in an accumulator undoes its changes in place', async () => {
    const add = (all, value) => (all.push(value), value.length.toFixed(), all);
    expect(await outputOf(rx.scan(add, []), ['a', 7, 'b'], {})).toEqual([['a'], ['a', 'b']]);
  });

  it('after a buffer rejects the buffer', async () => {
    const h = await testOperator(rx.pipe(rx.bufferTime(10), failOn('!')));
    await h.push('a', '!');
    await h.advance(10);
    expect(h.rejected).toMatchObject([{ value: ['a', '!'] }]);
  });

  it('after a buffer costs neither the rest of its input nor another branch', async () => {
    const pairs = rx.pipe(
      emitEach((text, emit) => [...text].forEach(emit)),
      rx.bufferCount(2),
      failOn('!'),
    );
    const h = await testOperator((source) => rx.merge(source.pipe(pairs), source));
    await h.push('a!b!cd');
    expect([h.output, h.rejected.map(({ value }) => value.join(''))]).toEqual([
      [['c', 'd'], 'a!b!cd'],
      ['a!', 'b!'],
    ]);
  });

  it('that is caught gives the fallback, and the input goes on', async () => {
    const h = await testOperator(
      rx.pipe(
        joined(),
        failOn('!'),
        rx.catchError(() => rx.of('-')),
        joined(),
      ),
    );
    await h.push('a', '!', 'b');
    expect([h.output, h.rejected]).toEqual([['a', 'a-', 'a-a!b'], []]);
  });

  it.each([
    ['an instance of URL', rx.pairwise(), new URL('mqtt://localhost')],
    ['a function', rx.delay(1), { call() {} }],
    ['by identity', rx.distinct(), {}],
    ['by identity', rx.distinctUntilChanged(), {}],
  ])('says what state cannot hold: %s', async (reason, operator, value) => {
    const h = await testOperator(
      rx.pipe(
        rx.map(() => value),
        operator,
      ),
    );
    await h.push(1);
    expect(h.rejected).toMatchObject([{ value: 1, reason: expect.stringContaining(reason) }]);
  });
});

describe('inner observables', () => {
  function gated() {
    const calls = new Map();
    const project = (value) =>
      calls
        .set(value, deferred())
        .get(value)
        .promise.then(() => value);
    return { calls, project };
  }

  it('of concatMap keep order within a key, and let other keys by', async () => {
    const { calls, project } = gated();
    const h = await testOperator(rx.concatMap(project), byLetter);
    const pushed = h.push('a1', 'a2', 'b1');
    await until(() => calls.size === 2);
    calls.get('b1').resolve();
    await until(() => h.output.length === 1);
    expect([...calls.keys()]).toEqual(['a1', 'b1']);
    calls.get('a1').resolve();
    await until(() => calls.has('a2'));
    calls.get('a2').reject(new Error('no'));
    await pushed;
    expect([h.output, h.rejected]).toMatchObject([['b1', 'a1'], [{ value: 'a2', reason: 'no' }]]);
  });

  it.each([
    [undefined, 256],
    [3, 3],
  ])('with a concurrency of %s run %i at once', async (concurrency, most) => {
    let [taken, running, peak, ahead] = [0, 0, 0, 0];
    let done = 0;
    const work = async (value) => {
      peak = Math.max(peak, ++running);
      await until(() => peak >= most);
      ahead = Math.max(ahead, taken - done++);
      running--;
      return value;
    };
    const h = await testOperator(
      rx.pipe(
        rx.tap(() => taken++),
        rx.mergeMap(work, concurrency),
      ),
    );
    await h.push(...Array(1000).keys());
    expect([h.output.length, peak, ahead <= 256]).toEqual([1000, most, true]);
  });

  it('give the state after them the same input, however long they take', async () => {
    const { calls, project } = gated();
    const h = await testOperator(rx.pipe(rx.mergeMap(project), rx.bufferTime(10)), byLetter);
    const { run } = h;
    for (const [time, value] of [
      [0, 'a1'],
      [5, 'a2'],
      [15, 'a3'],
    ]) {
      run.now = time;
      run.push('input', value);
    }
    const advanced = h.advance(100);
    await until(() => calls.size === 3);
    for (const call of [...calls.values()].reverse()) call.resolve();
    await advanced;
    expect(h.output).toEqual([['a1', 'a2'], ['a3']]);
  });

  it.each([
    ['concatMap', () => rx.concatMap(async (value) => value)],
    ['context.async', (context) => context.async(async (value) => value)],
  ])("of %s come out before their key's end", async (_, work) => {
    const h = await testOperator(
      own((context) => rx.pipe(rx.take(3), work(context), rx.bufferCount(2))),
      byLetter,
    );
    await h.push('a1', 'a2', 'b1', 'a3', 'a4');
    expect(h.output).toEqual([['a1', 'a2'], ['a3']]);
  });

  it('that are arrays go on past values that fail, with one letter, and the same ids whether or not they wait', async () => {
    const project = (value) => (value === 'slow' ? Promise.resolve(value) : value.split(''));
    const play = async (first) => {
      const h = await testOperator(rx.pipe(rx.mergeMap(project), failOn('!')));
      await h.push(first, 'a!b!', 7);
      expect(h.rejected.map(({ value }) => value)).toEqual(['a!b!', 7]);
      return h.run.deliveries
        .get('output')
        .flatMap(({ id, value }) => (value === first ? [] : { id, value }));
    };
    const atOnce = await play('x');
    expect(atOnce).toMatchObject([{ value: 'a' }, { value: 'b' }]);
    expect(await play('slow')).toEqual(atOnce);
  });

  it('may use context.async', async () => {
    const build = (context) => rx.concatMap((value) => rx.of(value).pipe(context.async(async (v) => v + v)));
    expect(await outputOf(own(build), ['a', 'b'])).toEqual(['aa', 'bb']);
  });

  it('that never end fail', async () => {
    const h = await testOperator(rx.mergeMap((value) => (value ? rx.of(value) : rx.NEVER)));
    vi.useFakeTimers({ toFake: ['setTimeout'] });
    const pushed = h.push(0, 1);
    await new Promise(setImmediate);
    vi.advanceTimersByTime(30_000).useRealTimers();
    await pushed;
    expect([h.output, h.rejected]).toMatchObject([
      [1],
      [{ value: 0, reason: expect.stringMatching(/finite/) }],
    ]);
  });
});
