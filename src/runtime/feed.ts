import { Observable, type Subscriber } from 'rxjs';
import { Pipe } from '../api/rxjs/pipe.js';

/** The start of a pipe. It does a Subject's job without the closure and iterator that one makes for each value. */
export class Feed<T> {
  private subscribers: readonly Subscriber<T>[] = [];
  private isResumed = false;

  readonly values = Pipe.input(
    new Observable<T>((subscriber) => {
      this.isResumed = Pipe.wiring?.isResuming ?? false;
      this.subscribers = [...this.subscribers, subscriber];
      return () => void (this.subscribers = this.subscribers.filter((other) => other !== subscriber));
    }),
  );

  next(value: T): void {
    const { subscribers } = this;
    this.isResumed = false;
    // An error in one branch of a fork ends them all, and they subscribe again in the same order.
    for (let i = 0; i < subscribers.length; i++)
      (this.isResumed ? this.subscribers : subscribers)[i]?.next(value);
  }
}
