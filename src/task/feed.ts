import { Observable, type Subscriber } from 'rxjs';
import { Pipe } from '../topology/rxjs/pipe.js';

/** The start of a pipe. It does a Subject's job without the closure and iterator that one makes for each value. */
export class Feed<T> {
  private subscribers: readonly Subscriber<T>[] = [];

  readonly values = Pipe.input(
    new Observable<T>((subscriber) => {
      this.subscribers = [...this.subscribers, subscriber];
      return () => void (this.subscribers = this.subscribers.filter((other) => other !== subscriber));
    }),
  );

  next(value: T): void {
    for (const subscriber of this.subscribers) subscriber.next(value);
  }
}
