// Each wrapper has its original's signature, and is its original outside a step's own pipe.
import { Observable, type OperatorFunction, Subject, type Subscriber } from 'rxjs';
import { messageOf } from '../../platform/errors.js';
import { Pipe } from './pipe.js';
import type { Durable, Feeder, Stage } from './stage.js';

type Operator = OperatorFunction<unknown, unknown>;
type Maker<Made> = (...args: never[]) => Made;

/** Thrown for arguments that have no durable form. */
export class Unsupported extends Error {
  constructor(
    problem: string,
    readonly remedy: string,
  ) {
    super(problem);
  }
}

/** Functions that are known to start no work when they are applied and subscribed to. */
export const inert = new WeakSet<object>();

export function markInert<T extends object>(operator: T): T {
  inert.add(operator);
  return operator;
}

/** Subscribes with `inPipe` while a pipe is being wired, and otherwise to `original`. */
function whileWiring<T>(
  original: Observable<T>,
  inPipe: (pipe: Pipe, subscriber: Subscriber<T>) => void,
): Observable<T> {
  return new Observable((subscriber) => {
    if (Pipe.wiring) inPipe(Pipe.wiring, subscriber);
    else original.subscribe(subscriber);
  });
}

function wrapOperator<F extends Maker<unknown>>(
  make: F,
  wrap: (operator: Operator, source: Observable<unknown>, args: Parameters<F>) => Observable<unknown>,
): F {
  return ((...args: Parameters<F>) => {
    const operator = make(...args) as Operator;
    return (source: Observable<unknown>) => wrap(operator, source, args);
  }) as F;
}

function wrapCreator<F extends Maker<unknown>>(
  make: F,
  wrap: (made: Observable<unknown>) => Observable<unknown>,
): F {
  return ((...args: Parameters<F>) => wrap(make(...args) as Observable<unknown>)) as F;
}

/** `source`, such that a later subscription finds the same stages as one made now. */
function rejoining<T>(pipe: Pipe, source: Observable<T>): Observable<T> {
  const { position, feeders } = pipe;
  return new Observable((subscriber) => {
    const subscribe = () => source.subscribe(subscriber);
    return pipe.feeders === feeders ? Pipe.within(pipe, subscribe) : pipe.wire(subscribe, position);
  });
}

/** Throws `Unsupported` for arguments that cannot be durable, and gives `undefined` where nothing is held. */
type Define<F extends Maker<unknown>> = (...args: Parameters<F>) => Durable | undefined;

export function durable<F extends Maker<unknown>>(
  name: string,
  make: F,
  define: Maker<Durable | undefined>,
): F {
  return ((...args: Parameters<F>) => {
    const operator = make(...args) as Operator;
    let form: Durable | undefined;
    try {
      form = (define as Define<F>)(...args);
    } catch (error) {
      const remedy = error instanceof Unsupported ? error.remedy : 'other arguments';
      return (source: Observable<unknown>) => refusing(operator(source), name, messageOf(error), remedy);
    }
    if (!form) return markInert(operator);
    return markInert<Operator>((source) =>
      whileWiring(operator(source), (pipe, output) => attach(pipe, name, form, operator, source, output)),
    );
  }) as F;
}

/** Whether `source` is the step's shows only once it is subscribed to. If it is not, the original gets its values. */
function attach(
  pipe: Pipe,
  name: string,
  form: Durable,
  original: Operator,
  source: Observable<unknown>,
  output: Subscriber<unknown>,
): void {
  const { host } = pipe;
  let relay: Subject<unknown> | undefined;
  const toOriginal = (): Subject<unknown> => {
    if (!relay) original((relay = new Subject())).subscribe(output);
    return relay;
  };
  let stage: Stage | undefined = undefined;
  const handle = (value: unknown): void => {
    try {
      stage!.behaviour.next(value);
    } catch (error) {
      stage!.output.error(error);
    }
  };
  const upstream = rejoining(pipe, source);
  const listen = (): unknown =>
    new Observable((link) => {
      // Added first, so that an endless synchronous source sees the output close.
      output.add(link);
      upstream.subscribe(link);
    }).subscribe({
      next(value) {
        if (stage) return host.isInTurn() ? handle(value) : host.lateTurn(value)(() => handle(value));
        if (host.isInTurn() && !Pipe.wiring && form.keeps !== 'nothing')
          host.context.warn(`${name} reads a Subject and not the step's input, so it is not checkpointed`);
        toOriginal().next(value);
      },
      error(error) {
        if (!stage) return toOriginal().error(error);
        if (!stage.behaviour.error || Pipe.wiring) return output.error(error);
        listen();
        stage.behaviour.error(error);
      },
      complete: () => (stage ? output.complete() : toOriginal().complete()),
    });

  const from = pipe.feeders.length;
  listen();
  if (pipe.feeders.length === from) return void toOriginal();
  if (relay) pipe.refuse(name, 'is given a value at each start, with no key', 'a seed of scan');
  stage = pipe.stageFor(name, form.keeps, from);
  stage.output = output;
  stage.behaviour = form.create(stage);
}

function refusing<T>(made: Observable<T>, name: string, problem: string, remedy: string): Observable<T> {
  return whileWiring(made, (pipe, subscriber) => {
    const from = pipe.feeders.length;
    pipe.originalsAllowed++;
    made.subscribe(subscriber);
    pipe.originalsAllowed--;
    if (pipe.feeders.length > from) pipe.refuse(name, problem, remedy);
  });
}

const NOT_DURABLE = 'holds values or timers that no checkpoint covers';

export function refused<F extends Maker<unknown>>(name: string, make: F, remedy: string): F {
  return wrapOperator(make, (operator, source) => {
    const made = operator(source);
    // A ConnectableObservable has methods of its own, so it is its source that is watched.
    if ('connect' in made) return operator(refusing(source, name, NOT_DURABLE, remedy));
    return refusing(made, name, NOT_DURABLE, remedy);
  });
}

export function refusedCreator<F extends Maker<unknown>>(name: string, make: F, remedy: string): F {
  return wrapCreator(make, (made) => refusing(made, name, NOT_DURABLE, remedy));
}

/** For an operator that subscribes to its source only later, when it could no longer be refused. */
export function timerOperator<F extends Maker<unknown>>(name: string, make: F): F {
  return wrapOperator(make, (operator, source) => noting(name, operator(source)));
}

export function timerCreator<F extends Maker<unknown>>(name: string, make: F): F {
  return wrapCreator(make, (made) => noting(name, made));
}

function noting<T>(name: string, timer: Observable<T>): Observable<T> {
  return whileWiring(timer, (pipe, subscriber) => {
    pipe.timers.push(name);
    timer.subscribe(subscriber);
  });
}

/** Merging holds nothing, but must not bring a timer's values into the step's results. */
function merging<T>(merged: Observable<T>): Observable<T> {
  return whileWiring(merged, (pipe, subscriber) => {
    const [feeders, timers] = [pipe.feeders.length, pipe.timers.length];
    merged.subscribe(subscriber);
    if (pipe.feeders.length > feeders) pipe.refuseTimers(timers);
  });
}

export function mergeOperator<F extends Maker<unknown>>(make: F): F {
  return wrapOperator(make, (operator, source) => merging(operator(source)));
}

export function mergeCreator<F extends Maker<unknown>>(make: F): F {
  return wrapCreator(make, merging);
}

/** Later subscribers of a shared observable do not reach the input, and yet have the first one's feeders. */
function sharing<T>(subscribe: (pipe: Pipe, subscriber: Subscriber<T>) => void, original: Observable<T>) {
  let feeders: Feeder[] = [];
  return whileWiring(original, (pipe, subscriber) => {
    const from = pipe.feeders.length;
    subscribe(pipe, subscriber);
    if (pipe.feeders.length > from) feeders = pipe.feeders.slice(from);
    else pipe.feeders.push(...feeders);
  });
}

export function shareOperator<F extends Maker<unknown>>(make: F): F {
  return wrapOperator(make, (operator, source, [config]) => {
    const shared = operator(source);
    if (config) return refusing(shared, 'share with options', NOT_DURABLE, 'share()');
    return sharing((_, subscriber) => shared.subscribe(subscriber), shared);
  });
}

/** Runs an RxJS operator as it is: once for each task, and not for each key. A stop loses what it holds. */
export function volatile<I, O>(operator: OperatorFunction<I, O>): OperatorFunction<I, O> {
  const wrapped: OperatorFunction<I, O> = (source) => {
    let upstream = source;
    const made = operator(new Observable((subscriber) => upstream.subscribe(subscriber)));
    return sharing((pipe, subscriber) => {
      upstream = rejoining(pipe, source);
      pipe.hasVolatile = true;
      pipe.originalsAllowed++;
      Pipe.within(undefined, () => made.subscribe(subscriber));
      pipe.originalsAllowed--;
    }, made);
  };
  return inert.has(operator) ? markInert(wrapped) : wrapped;
}
