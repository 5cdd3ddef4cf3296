// Node's timer functions for one bundle. A timer that outlived its bundle would keep it in memory, and go on running it.
import * as timers from 'node:timers';
import * as promises from 'node:timers/promises';
import { promisify } from 'node:util';

type StartTimer = (...given: never[]) => NodeJS.Timeout;

const never = (): Promise<never> => new Promise(() => {});

export class TimerScope {
  /** Node holds a timer strongly for as long as it can fire, so the others drop out by themselves. */
  private readonly started = new Set<WeakRef<NodeJS.Timeout>>();
  private readonly collected = new FinalizationRegistry((timer: WeakRef<NodeJS.Timeout>) =>
    this.started.delete(timer),
  );
  private isClosed = false;

  /** Replacements for the global functions. */
  readonly globals = {
    setTimeout: Object.assign(this.tracked(timers.setTimeout), { [promisify.custom]: this.sleep.bind(this) }),
    setInterval: this.tracked(timers.setInterval),
    setImmediate: Object.assign(
      (callback: (...given: unknown[]) => void, ...given: unknown[]) =>
        timers.setImmediate(() => this.isClosed || callback(...given)),
      { [promisify.custom]: promises.setImmediate },
    ),
  };

  /** The replacement for one of Node's timer modules, or `undefined` for any other specifier. */
  moduleFor(specifier: string): Record<string, unknown> | undefined {
    const name = specifier.replace(/^node:/, '');
    const exported =
      name === 'timers'
        ? { ...timers, ...this.globals }
        : name === 'timers/promises'
          ? { ...promises, setTimeout: this.sleep.bind(this), setInterval: this.ticks.bind(this) }
          : undefined;
    return exported && { ...exported, default: exported };
  }

  /** Ends the timers. Code that awaits one never resumes, since a rejection could send a loop round for ever. */
  close(): void {
    this.isClosed = true;
    for (const timer of this.started) clearTimeout(timer.deref());
    this.started.clear();
  }

  private tracked<Start extends StartTimer>(start: Start): Start {
    return ((...given) => {
      const timer = start(...given);
      if (this.isClosed) return timer.close();
      const reference = new WeakRef(timer);
      this.started.add(reference);
      this.collected.register(timer, reference);
      return timer;
    }) as Start;
  }

  private sleep(...given: Parameters<typeof promises.setTimeout>): Promise<unknown> {
    return promises.setTimeout(...given).finally(() => this.isClosed && never());
  }

  private async *ticks(...given: Parameters<typeof promises.setInterval>): AsyncGenerator<unknown> {
    for await (const value of promises.setInterval(...given)) {
      if (this.isClosed) break;
      yield value;
    }
    await never();
  }
}
