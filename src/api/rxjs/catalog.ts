// RxJS, with its stateful operators replaced. In a step's own pipe, each is either durable or refused with a remedy.
import * as rx from 'rxjs';
import * as flatten from './flatten.js';
import * as stateful from './stateful.js';
import * as timed from './timed.js';
import { durable, merging, refused, sharing, trackTimer, wrapOperator } from './wrappers.js';

export * from 'rxjs';

export const map = durable('map', rx.map, stateful.map);
export const filter = durable('filter', rx.filter, stateful.filter);
export const scan = durable('scan', rx.scan, stateful.scan);
export const pairwise = durable('pairwise', rx.pairwise, stateful.pairwise);
export const distinct = durable('distinct', rx.distinct, stateful.distinct);
export const distinctUntilChanged = durable(
  'distinctUntilChanged',
  rx.distinctUntilChanged,
  stateful.distinctUntilChanged,
);
export const distinctUntilKeyChanged = durable(
  'distinctUntilKeyChanged',
  rx.distinctUntilKeyChanged,
  stateful.distinctUntilKeyChanged,
);
export const skip = durable('skip', rx.skip, stateful.skip);
export const skipWhile = durable('skipWhile', rx.skipWhile, stateful.skipWhile);
export const take = durable('take', rx.take, stateful.take);
export const takeWhile = durable('takeWhile', rx.takeWhile, stateful.takeWhile);
export const bufferCount = durable('bufferCount', rx.bufferCount, stateful.bufferCount);
export const bufferTime = durable('bufferTime', rx.bufferTime, timed.bufferTime);
export const debounceTime = durable('debounceTime', rx.debounceTime, timed.debounceTime);
export const throttleTime = durable('throttleTime', rx.throttleTime, timed.throttleTime);
export const auditTime = durable('auditTime', rx.auditTime, timed.auditTime);
export const sampleTime = durable('sampleTime', rx.sampleTime, timed.sampleTime);
export const delay = durable('delay', rx.delay, timed.delay);
export const mergeMap = durable('mergeMap', rx.mergeMap, flatten.mergeMap);
export const concatMap = durable('concatMap', rx.concatMap, flatten.concatMap);
export const mergeAll = durable('mergeAll', rx.mergeAll, flatten.mergeAll);
export const concatAll = durable('concatAll', rx.concatAll, flatten.concatAll);
export const mergeMapTo = durable('mergeMapTo', rx.mergeMapTo, flatten.mergeMapTo);
export const concatMapTo = durable('concatMapTo', rx.concatMapTo, flatten.concatMapTo);
export const catchError = durable('catchError', rx.catchError, flatten.catchError);
export const flatMap = mergeMap;

export const mergeWith = wrapOperator(rx.mergeWith, merging);
export const share = wrapOperator(rx.share, sharing);

const NEVER_ENDS = 'scan or a window, since a stream never ends';
export const count = refused('count', rx.count, NEVER_ENDS);
export const max = refused('max', rx.max, NEVER_ENDS);
export const min = refused('min', rx.min, NEVER_ENDS);
export const reduce = refused('reduce', rx.reduce, NEVER_ENDS);
export const toArray = refused('toArray', rx.toArray, NEVER_ENDS);
export const last = refused('last', rx.last, NEVER_ENDS);
export const takeLast = refused('takeLast', rx.takeLast, NEVER_ENDS);
export const every = refused('every', rx.every, NEVER_ENDS);
export const isEmpty = refused('isEmpty', rx.isEmpty, NEVER_ENDS);
export const single = refused('single', rx.single, NEVER_ENDS);
export const sequenceEqual = refused('sequenceEqual', rx.sequenceEqual, NEVER_ENDS);
export const defaultIfEmpty = refused('defaultIfEmpty', rx.defaultIfEmpty, NEVER_ENDS);
export const endWith = refused('endWith', rx.endWith, NEVER_ENDS);
export const concatWith = refused('concatWith', rx.concatWith, NEVER_ENDS);
export const onErrorResumeNextWith = refused('onErrorResumeNextWith', rx.onErrorResumeNextWith, NEVER_ENDS);

const PICK = 'filter, skip and take';
export const first = refused('first', rx.first, PICK);
export const find = refused('find', rx.find, PICK);
export const findIndex = refused('findIndex', rx.findIndex, PICK);
export const elementAt = refused('elementAt', rx.elementAt, PICK);

const BUFFER = 'bufferTime, bufferCount or a window such as tumblingWindow';
export const buffer = refused('buffer', rx.buffer, BUFFER);
export const bufferToggle = refused('bufferToggle', rx.bufferToggle, BUFFER);
export const bufferWhen = refused('bufferWhen', rx.bufferWhen, BUFFER);
export const window = refused('window', rx.window, BUFFER);
export const windowCount = refused('windowCount', rx.windowCount, BUFFER);
export const windowTime = refused('windowTime', rx.windowTime, BUFFER);
export const windowToggle = refused('windowToggle', rx.windowToggle, BUFFER);
export const windowWhen = refused('windowWhen', rx.windowWhen, BUFFER);
export const skipLast = refused('skipLast', rx.skipLast, BUFFER);

const JOIN = 'merge, then scan';
export const combineAll = refused('combineAll', rx.combineAll, JOIN);
export const combineLatestAll = refused('combineLatestAll', rx.combineLatestAll, JOIN);
export const combineLatestWith = refused('combineLatestWith', rx.combineLatestWith, JOIN);
export const withLatestFrom = refused('withLatestFrom', rx.withLatestFrom, JOIN);
export const zipAll = refused('zipAll', rx.zipAll, JOIN);
export const zipWith = refused('zipWith', rx.zipWith, JOIN);
export const raceWith = refused('raceWith', rx.raceWith, JOIN);

const FLATTEN = 'concatMap, mergeMap or context.async';
export const switchAll = refused('switchAll', rx.switchAll, FLATTEN);
export const switchMap = refused('switchMap', rx.switchMap, FLATTEN);
export const switchMapTo = refused('switchMapTo', rx.switchMapTo, FLATTEN);
export const exhaust = refused('exhaust', rx.exhaust, FLATTEN);
export const exhaustAll = refused('exhaustAll', rx.exhaustAll, FLATTEN);
export const exhaustMap = refused('exhaustMap', rx.exhaustMap, FLATTEN);
export const expand = refused('expand', rx.expand, FLATTEN);

const STATE = 'scan, or context.state';
export const mergeScan = refused('mergeScan', rx.mergeScan, STATE);
export const switchScan = refused('switchScan', rx.switchScan, STATE);
export const startWith = refused('startWith', rx.startWith, STATE);

const SHARE = 'share()';
export const connect = refused('connect', rx.connect, SHARE);
export const multicast = refused('multicast', rx.multicast, SHARE);
export const publish = refused('publish', rx.publish, SHARE);
export const publishBehavior = refused('publishBehavior', rx.publishBehavior, SHARE);
export const publishLast = refused('publishLast', rx.publishLast, SHARE);
export const publishReplay = refused('publishReplay', rx.publishReplay, SHARE);
export const refCount = refused('refCount', rx.refCount, SHARE);
export const shareReplay = refused('shareReplay', rx.shareReplay, SHARE);

const RETRY = 'it on an inner observable of mergeMap, or context.async with retry';
export const retry = refused('retry', rx.retry, RETRY);
export const retryWhen = refused('retryWhen', rx.retryWhen, RETRY);
export const repeat = refused('repeat', rx.repeat, RETRY);
export const repeatWhen = refused('repeatWhen', rx.repeatWhen, RETRY);

const SILENCE = 'the silence operator';
export const timeout = refused('timeout', rx.timeout, SILENCE);
export const timeoutWith = refused('timeoutWith', rx.timeoutWith, SILENCE);

export const timeInterval = refused('timeInterval', rx.timeInterval, 'context.now');
export const audit = refused('audit', rx.audit, 'auditTime');
export const debounce = refused('debounce', rx.debounce, 'debounceTime');
export const throttle = refused('throttle', rx.throttle, 'throttleTime');
export const sample = refused('sample', rx.sample, 'sampleTime');
export const delayWhen = refused('delayWhen', rx.delayWhen, 'delay');
export const observeOn = refused('observeOn', rx.observeOn, 'delay');
export const groupBy = refused('groupBy', rx.groupBy, 'keyBy before the step');
export const skipUntil = refused('skipUntil', rx.skipUntil, 'skipWhile');
export const takeUntil = refused('takeUntil', rx.takeUntil, 'takeWhile');
// `subscribeOn` reaches its source too late to be refused like the others, so it counts as a timer.
export const subscribeOn = wrapOperator(rx.subscribeOn, trackTimer('subscribeOn'));
