import { Observable, type OperatorFunction, type Subscriber } from 'rxjs';
import { Pipe } from './rxjs/pipe.js';
import { markInert } from './rxjs/wrappers.js';

/** Calls `handle` for each value, which emits any number of results. Cheaper than `mergeMap` over arrays. */
export function emitEach<I, O>(
  handle: (value: I, emit: (result: O) => void) => void,
): OperatorFunction<I, O> {
  return markInert((source) => {
    /** It takes the rest of an input's results, where an error has cut them short and not rejected that input. */
    let successor: Subscriber<O> | undefined;
    let subscribers = 0;
    return new Observable((subscriber) => {
      successor = ++subscribers === 1 && Pipe.wiring?.isResuming ? subscriber : undefined;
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
