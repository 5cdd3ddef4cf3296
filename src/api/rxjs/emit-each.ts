import { Observable, type OperatorFunction, type Subscriber } from 'rxjs';
import { Pipe } from './pipe.js';
import { markInert } from './wrappers.js';

/**
 * An operator that calls `handle` for each value. `handle` may call `emit` any number of times. This is cheaper than
 * `mergeMap` over arrays.
 */
export function emitEach<I, O>(
  handle: (value: I, emit: (result: O) => void) => void,
): OperatorFunction<I, O> {
  return markInert((source) => {
    /** Gets an input's remaining results, if an error ended the subscription without rejecting that input. */
    let successor: Subscriber<O> | undefined;
    let subscribers = 0;
    return new Observable((subscriber) => {
      successor = ++subscribers === 1 && Pipe.subscribing?.isResuming ? subscriber : undefined;
      subscriber.add(() => subscribers--);
      const output = (): Subscriber<O> => (subscriber.closed && successor) || subscriber;
      const emit = (result: O): void => output().next(result);
      return source.subscribe({
        next(value) {
          try {
            handle(value, emit);
          } catch (error) {
            output().error(error);
          }
        },
        error: (error) => subscriber.error(error),
        complete: () => subscriber.complete(),
      });
    });
  });
}
