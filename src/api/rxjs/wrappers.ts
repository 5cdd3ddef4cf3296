// Each wrapper has the signature of the RxJS function that it wraps, and behaves like it outside a step's own pipe.
import { Observable, type OperatorFunction, Subject, type Subscriber } from 'rxjs';
import { messageOf } from '../../platform/errors.js';
import { Pipe } from './pipe.js';
import type { DurableOperator, Upstream, Stage } from './stage.js';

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

/** Subscribes with `inPipe` while a step's pipe is being subscribed to, and to `original` at any other time. */
function whileSubscribing<T>(
  original: Observable<T>,
  inPipe: (pipe: Pipe, subscriber: Subscriber<T>) => void,
): Observable<T> {
  return new Observable((subscriber) => {
    if (Pipe.subscribing) inPipe(Pipe.subscribing, subscriber);
    else original.subscribe(subscriber);
  });
}

type Wrap = (made: Observable<unknown>, args: unknown[]) => Observable<unknown>;

/** Wraps the output of each operator that `make` makes. */
export function wrapOperator<F extends Maker<unknown>>(make: F, wrap: Wrap): F {
  return ((...args: Parameters<F>) => {
    const operator = make(...args) as Operator;
    return (source: Observable<unknown>) => wrap(operator(source), args);
  }) as F;
}

/** Wraps each observable that `make` makes. */
export function wrapCreator<F extends Maker<unknown>>(make: F, wrap: Wrap): F {
  return ((...args: Parameters<F>) => wrap(make(...args) as Observable<unknown>, args)) as F;
}

/** Wraps `source` so that a later subscription finds the same stages as one made now. */
function rejoining<T>(pipe: Pipe, source: Observable<T>): Observable<T> {
  const { position, upstream } = pipe;
  return new Observable((subscriber) => {
    const subscribe = () => source.subscribe(subscriber);
    return pipe.upstream === upstream ? Pipe.within(pipe, subscribe) : pipe.subscribe(subscribe, position);
  });
}

/**
 * An operator that runs in its durable form in a step's own pipe. `define` makes that form from the operator's
 * arguments. It throws `Unsupported` if there is none, and returns `undefined` if the original holds nothing.
 */
export function durable<F extends Maker<unknown>>(
  name: string,
  make: F,
  define: Maker<DurableOperator | undefined>,
): F {
  return ((...args: Parameters<F>) => {
    const operator = make(...args) as Operator;
    let form: DurableOperator | undefined;
    try {
      form = define(...args);
    } catch (error) {
      const remedy = error instanceof Unsupported ? error.remedy : 'other arguments';
      return (source: Observable<unknown>) => refusing(operator(source), name, messageOf(error), remedy);
    }
    if (!form) return markInert(operator);
    return markInert<Operator>((source) =>
      whileSubscribing(operator(source), (pipe, output) =>
        attach(pipe, name, form, operator, source, output),
      ),
    );
  }) as F;
}

/**
 * Subscribes an operator to `source`. Only that shows whether `source` leads to the step's input. If it does, the
 * operator becomes a stage. If not, its values go to the original operator.
 */
function attach(
  pipe: Pipe,
  name: string,
  form: DurableOperator,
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
      stage!.logic.next(value);
    } catch (error) {
      stage!.output.error(error);
    }
  };
  const input = rejoining(pipe, source);
  const listen = (): unknown =>
    new Observable((link) => {
      // Added first, so that an endless synchronous source sees the output close.
      output.add(link);
      input.subscribe(link);
    }).subscribe({
      next(value) {
        if (stage) return host.isInTurn() ? handle(value) : host.lateTurn(value)(() => handle(value));
        if (host.isInTurn() && !Pipe.subscribing && form.keeps !== 'nothing')
          host.context.warn(`${name} reads a Subject and not the step's input, so it is not checkpointed`);
        toOriginal().next(value);
      },
      error(error) {
        if (!stage) return toOriginal().error(error);
        if (!stage.logic.error || Pipe.subscribing) return output.error(error);
        listen();
        stage.logic.error(error);
      },
      complete: () => (stage ? output.complete() : toOriginal().complete()),
    });

  const from = pipe.upstream.length;
  listen();
  if (pipe.upstream.length === from) return void toOriginal();
  if (relay) pipe.refuse(name, 'is given a value at each start, with no key', 'a seed of scan');
  stage = pipe.stageFor(name, form.keeps, from);
  stage.output = output;
  stage.logic = form.create(stage);
}

/** Refuses the pipe if `made` turns out to read the step's input. */
function refusing<T>(made: Observable<T>, name: string, problem: string, remedy: string): Observable<T> {
  return whileSubscribing(made, (pipe, subscriber) => {
    const from = pipe.upstream.length;
    pipe.originalsAllowed++;
    made.subscribe(subscriber);
    pipe.originalsAllowed--;
    if (pipe.upstream.length > from) pipe.refuse(name, problem, remedy);
  });
}

const NOT_DURABLE = 'holds values or timers that no checkpoint covers';

export function refused<F extends Maker<unknown>>(name: string, make: F, remedy: string): F {
  return ((...args: Parameters<F>) => {
    const operator = make(...args) as Operator;
    return (source: Observable<unknown>) => {
      const made = operator(source);
      // A ConnectableObservable has methods that a wrapper would hide, so its source is wrapped instead.
      if ('connect' in made) return operator(refusing(source, name, NOT_DURABLE, remedy));
      return refusing(made, name, NOT_DURABLE, remedy);
    };
  }) as F;
}

export function refusedCreator<F extends Maker<unknown>>(name: string, make: F, remedy: string): F {
  return wrapCreator(make, (made) => refusing(made, name, NOT_DURABLE, remedy));
}

/** Records subscriptions to a timer, so that the pipe is refused if the timer feeds its results. */
export function trackTimer(name: string): Wrap {
  return (timer) =>
    whileSubscribing(timer, (pipe, subscriber) => {
      pipe.rxjsTimers.push(name);
      timer.subscribe(subscriber);
    });
}

/** Merging holds nothing, but must not bring a timer's values into the step's results. */
export function merging<T>(merged: Observable<T>): Observable<T> {
  return whileSubscribing(merged, (pipe, subscriber) => {
    const [upstream, timers] = [pipe.upstream.length, pipe.rxjsTimers.length];
    merged.subscribe(subscriber);
    if (pipe.upstream.length > upstream) pipe.refuseTimers(timers);
  });
}

/**
 * Later subscribers of a shared observable never reach the input, so they are given the first subscriber's upstream.
 */
function rememberUpstream<T>(
  subscribe: (pipe: Pipe, subscriber: Subscriber<T>) => void,
  original: Observable<T>,
) {
  let upstream: Upstream[] = [];
  return whileSubscribing(original, (pipe, subscriber) => {
    const from = pipe.upstream.length;
    subscribe(pipe, subscriber);
    if (pipe.upstream.length > from) upstream = pipe.upstream.slice(from);
    else pipe.upstream.push(...upstream);
  });
}

export function sharing(shared: Observable<unknown>, [config]: unknown[]): Observable<unknown> {
  if (config) return refusing(shared, 'share with options', NOT_DURABLE, 'share()');
  return rememberUpstream((_, subscriber) => shared.subscribe(subscriber), shared);
}

/**
 * Runs an RxJS operator unchanged, with one state for each task instead of one for each key. Whatever the operator
 * holds is lost when the task stops, crashes or moves.
 */
export function volatile<I, O>(operator: OperatorFunction<I, O>): OperatorFunction<I, O> {
  const wrapped: OperatorFunction<I, O> = (source) => {
    let input = source;
    const made = operator(new Observable((subscriber) => input.subscribe(subscriber)));
    return rememberUpstream((pipe, subscriber) => {
      input = rejoining(pipe, source);
      pipe.hasVolatile = true;
      pipe.originalsAllowed++;
      Pipe.within(undefined, () => made.subscribe(subscriber));
      pipe.originalsAllowed--;
    }, made);
  };
  return inert.has(operator) ? markInert(wrapped) : wrapped;
}
