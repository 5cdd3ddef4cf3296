// What a topology gets for "rxjs".
import * as rx from 'rxjs';
import { durable, inert, markInert, merging, refusedCreator, trackTimer, wrapCreator } from './wrappers.js';
import * as stateful from './stateful.js';

export * from './catalog.js';
export * as default from './index.js';

export const merge = wrapCreator(rx.merge, merging);

export const combineLatest = refusedCreator('combineLatest', rx.combineLatest, 'merge, then scan');
export const zip = refusedCreator('zip', rx.zip, 'pairwise, or merge and then scan');
export const forkJoin = refusedCreator('forkJoin', rx.forkJoin, 'it inside mergeMap');
export const concat = refusedCreator('concat', rx.concat, 'merge');
export const race = refusedCreator('race', rx.race, 'merge');
export const onErrorResumeNext = refusedCreator('onErrorResumeNext', rx.onErrorResumeNext, 'catchError');

export const interval = wrapCreator(rx.interval, trackTimer('interval'));
export const timer = wrapCreator(rx.timer, trackTimer('timer'));

const filter = durable('partition', rx.filter, stateful.filter);

export const partition = ((
  source: rx.ObservableInput<unknown>,
  test: stateful.Indexed<boolean>,
  self?: unknown,
) => {
  if (!stateful.declaresIndex(test)) return rx.partition(source, test, self);
  const fails: typeof test = (value, index) => !test.call(self, value, index);
  return [test.bind(self), fails].map((predicate) => rx.from(source).pipe(filter(predicate)));
}) as typeof rx.partition;

export const pipe = ((...parts: rx.UnaryFunction<unknown, unknown>[]) => {
  const whole = rx.pipe(...(parts as []));
  return parts.every((part) => inert.has(part)) ? markInert(whole) : whole;
}) as typeof rx.pipe;

markInert(rx.identity);
