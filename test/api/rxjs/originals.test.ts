// RxJS's original operators are recognised by its internal names on the call stack, which an upgrade could change.
import { testOperator } from 'freshet/testing';
import { expect, it } from 'vitest';
import { original as rx } from '../../support/in-process/random-pipes.js';

it.each([
  ['scan', () => rx.scan(Math.max)],
  ['pairwise', () => rx.pairwise()],
  ['bufferCount', () => rx.bufferCount(2)],
  ['debounceTime', () => rx.debounceTime(5)],
  ['switchMap', () => rx.switchMap((value) => [value])],
  ['mergeMap or concatMap', () => rx.mergeMap((value) => [value])],
])('refuses the original %s', async (name, make) => {
  await expect(testOperator(make())).rejects.toThrow(`RxJS's own ${name},`);
});

it.each([
  ['map, filter and tap', () => rx.pipe(rx.map(Number), rx.filter(Boolean), rx.tap(String))],
  ['merge', () => (source) => rx.merge(source, rx.NEVER)],
  ['defer', () => (source) => rx.defer(() => source)],
  ['share', () => rx.share()],
  ['catchError and finalize', () => rx.pipe(rx.catchError(String), rx.finalize(String))],
  ['materialize and dematerialize', () => rx.pipe(rx.materialize(), rx.dematerialize())],
])('accepts the original %s, which hold nothing', async (_, make) => {
  const h = await testOperator(make());
  await h.push(1, 2);
  expect(h.output).toEqual([1, 2]);
});
