import { Observable, type OperatorFunction } from 'rxjs';
import { markInert } from './rxjs/wrappers.js';

/** Calls `handle` for each value, which emits any number of results. Cheaper than `mergeMap` over arrays. */
export function emitEach<I, O>(
  handle: (value: I, emit: (result: O) => void) => void,
): OperatorFunction<I, O> {
  return markInert(
    (source) =>
      new Observable((subscriber) => {
        const emit = (result: O): void => subscriber.next(result);
        return source.subscribe({
          next(value) {
            try {
              handle(value, emit);
            } catch (error) {
              subscriber.error(error);
            }
          },
          error: (error) => subscriber.error(error),
          complete: () => subscriber.complete(),
        });
      }),
  );
}
