// An operator is in a step's own pipe if subscribing to it subscribes to the step's input. That holds through forks,
// `defer` and users' own functions, and leaves out inner observables and plain code.
import { Observable, type Subscription } from 'rxjs';
import { hashText } from '../../platform/hash.js';
import { Alarms } from './alarms.js';
import { findOriginal } from './originals.js';
import type { PipeHost } from './host.js';
import { type Durable, type Feeder, Stage } from './stage.js';

/** What a step's RxJS operators keep. */
export interface PipeShape {
  /** Those that keep state, upstream first. */
  operators: string[];
  timers: boolean;
  hasVolatile: boolean;
}

/** A pipe that could run on no node. */
export class RefusedPipe extends Error {}

/** The durable operators of one implementation in one task. */
export class Pipe {
  /** The pipe that is being subscribed to, right now. */
  static wiring: Pipe | undefined;

  /** What has been subscribed to, and feeds no stage yet. */
  feeders: Feeder[] = [];
  /** The names of the timers, such as `interval`, that have been subscribed to. */
  readonly timers: string[] = [];
  /** Why it cannot run, if it cannot. */
  refusal: string | undefined;
  hasVolatile = false;
  /** It is being wired again after an error that rejected a held value, so the input in hand must be finished. */
  isResuming = false;
  /** The number of operators around this point of the wiring that run RxJS's own code on purpose. */
  originalsAllowed = 0;
  /** The index of the next stage to be subscribed to. */
  position = 0;
  private readonly stages: Stage[] = [];
  private readonly alarms: Alarms;
  private wakes: Subscription | undefined;
  private hasClock = false;
  private isWired = false;

  constructor(readonly host: PipeHost) {
    this.alarms = new Alarms(host);
  }

  /** Marks `values` as the step's input, or its wakes. */
  static input<T>(values: Observable<T>): Observable<T> {
    return new Observable((subscriber) => {
      Pipe.wiring?.noteInput();
      return values.subscribe(subscriber);
    });
  }

  /** Runs `action` as part of wiring `pipe`, or of none. */
  static within<T>(pipe: Pipe | undefined, action: () => T): T {
    const outer = Pipe.wiring;
    Pipe.wiring = pipe;
    try {
      return action();
    } finally {
      Pipe.wiring = outer;
    }
  }

  get shape(): PipeShape {
    const stateful = this.stages.filter(({ keeps }) => keeps !== 'nothing');
    return {
      operators: stateful.map(({ name }) => name),
      timers: stateful.some(({ keeps }) => keeps !== 'state'),
      hasVolatile: this.hasVolatile,
    };
  }

  /** Runs `subscribe`, which subscribes to the pipe or, after an error, to the part of it that began at `position`. */
  wire<T>(subscribe: () => T, position = 0): T {
    const outer = { feeders: this.feeders, position: this.position };
    this.feeders = [];
    this.position = position;
    const result = Pipe.within(this, subscribe);
    if (this.feeders.length === 0) this.refuseTimers(0);
    Object.assign(this, outer);
    this.timers.length = 0;
    this.isWired = true;
    return result;
  }

  /** Binds the stages to their state. Its names include the shape, so no operator can read what another wrote. */
  open(): void {
    const id = `rxjs${hashText(this.shape.operators.join()).toString(36)}`;
    let stateful = 0;
    this.stages.forEach(
      (stage, i) => (stage.id = `${id}.${stage.keeps === 'nothing' ? `_${i}` : stateful++}`),
    );
    this.hasClock = this.stages.some(({ keeps }) => keeps === 'clock');
    const timed = this.stages.filter(({ keeps }) => keeps === 'timers' || keeps === 'clock');
    if (timed.length > 0) this.wakes = this.alarms.open(id, timed);
  }

  close(): void {
    this.wakes?.unsubscribe();
  }

  /** Call it before each input. */
  noteTuple(): void {
    if (this.hasClock) this.alarms.startedAt();
  }

  find(id: string): Stage | undefined {
    return this.stages.find((stage) => stage.id === id);
  }

  /** The stage for an operator that has just subscribed to the feeders from index `from` on. */
  stageFor(name: string, keeps: Durable['keeps'], from: number): Stage {
    const feeders = this.feeders.splice(from);
    if (!this.isWired) this.stages.push(new Stage(name, keeps, feeders, this.host, this.alarms));
    const stage = this.stages[this.position++];
    if (stage?.name !== name)
      throw new Error(`${name} was not in the pipe at first: a pipe must be the same on each subscription`);
    this.feeders.push(stage);
    return stage;
  }

  refuse(name: string, problem: string, remedy: string): void {
    this.refusal ??= `${name} ${problem}. Use ${remedy}, or accept that a stop loses what it holds with volatile(…)`;
  }

  /** Refuses the timers from index `from` on, since they feed the step's results. */
  refuseTimers(from: number): void {
    const name = this.timers[from];
    if (name) this.refuse(name, 'is a timer that no checkpoint covers', 'the ticks source or state.wakeAt');
  }

  private noteInput(): void {
    this.feeders.push('input');
    const original = this.isWired || this.originalsAllowed > 0 ? undefined : findOriginal();
    if (original) {
      this.refusal ??=
        `it uses RxJS's own ${original}, which keeps no state for each key. Import operators from "rxjs" itself; ` +
        'in tests, resolve "rxjs" to "freshet/rxjs", as the vitest.config.mjs from `freshet init` does';
    }
  }
}
