// Durable RxJS. RxJS keeps state in closures, so a topology is given operators that keep theirs in keyed state instead.
// That applies only in a step's own pipe. An operator is in that pipe if subscribing to it subscribes to the step's
// input, which holds through forks, `defer` and users' functions, and excludes inner observables and plain code. A
// `Pipe` watches the subscription happen, and makes a `Stage` for each such operator.
import type { CurrentTuple } from '../context.js';
import { Observable, type Subscription } from 'rxjs';
import { statePrefixOf } from './describe.js';
import { StageTimers } from './stage-timers.js';
import { findOriginal } from './originals.js';
import { type DurableOperator, type PipeHost, Stage, type Upstream } from './stage.js';

/** What a step's RxJS operators keep. */
export interface PipeShape {
  /** The names of the stateful operators, upstream first. */
  operators: string[];
  timers: boolean;
  hasVolatile: boolean;
}

/** Thrown for a pipe that no node could run. */
export class RefusedPipe extends Error {}

/** Call if `field` is read while a pipe is built. A parameter such as `{ state, ...context }` would keep that value. */
export function refuseEarlyRead(field: keyof CurrentTuple): never {
  throw new RefusedPipe(
    `it copies context.${field} before there is a tuple: take the context whole, as in (context) => …, and read its fields while handling each tuple`,
  );
}

/** The durable operators of one implementation in one task. */
export class Pipe {
  /** The pipe that is being subscribed to, right now. */
  static subscribing: Pipe | undefined;

  /** The stages and inputs that have been subscribed to and have no downstream stage yet. */
  upstream: Upstream[] = [];
  /** The names of the RxJS timers, such as `interval`, that have been subscribed to. */
  readonly rxjsTimers: string[] = [];
  /** Why the pipe cannot run, if it cannot. */
  refusal: string | undefined;
  hasVolatile = false;
  /** Set while resubscribing after a held value was rejected. The current input must then still be finished. */
  isResuming = false;
  /** Above 0 inside an operator that runs RxJS's original code on purpose, such as `volatile`. */
  originalsAllowed = 0;
  /** The index of the next stage to be subscribed to. */
  position = 0;
  private readonly stages: Stage[] = [];
  private readonly stageTimers: StageTimers;
  private wakes: Subscription | undefined;
  private hasClock = false;
  private isBuilt = false;

  constructor(readonly host: PipeHost) {
    this.stageTimers = new StageTimers(host);
  }

  /** Marks `values` as the step's input, or its wakes. */
  static input<T>(values: Observable<T>): Observable<T> {
    return new Observable((subscriber) => {
      Pipe.subscribing?.onInputSubscribed();
      return values.subscribe(subscriber);
    });
  }

  /** Runs `action` with `pipe` as the pipe that is being subscribed to. */
  static within<T>(pipe: Pipe | undefined, action: () => T): T {
    const outer = Pipe.subscribing;
    Pipe.subscribing = pipe;
    try {
      return action();
    } finally {
      Pipe.subscribing = outer;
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

  /** Runs `subscribe`, which subscribes to the whole pipe or, after an error, to the part that starts at `position`. */
  subscribe<T>(subscribe: () => T, position = 0): T {
    const outer = { upstream: this.upstream, position: this.position };
    this.upstream = [];
    this.position = position;
    const result = Pipe.within(this, subscribe);
    if (this.upstream.length === 0) this.refuseTimers(0);
    Object.assign(this, outer);
    this.rxjsTimers.length = 0;
    this.isBuilt = true;
    return result;
  }

  /** Binds the stages to their state. */
  open(): void {
    const id = statePrefixOf(this.shape.operators);
    let stateful = 0;
    this.stages.forEach(
      (stage, i) => (stage.id = `${id}.${stage.keeps === 'nothing' ? `_${i}` : stateful++}`),
    );
    this.hasClock = this.stages.some(({ keeps }) => keeps === 'clock');
    const timed = this.stages.filter(({ keeps }) => keeps === 'timers' || keeps === 'clock');
    if (timed.length > 0) this.wakes = this.stageTimers.open(id, timed);
  }

  close(): void {
    this.wakes?.unsubscribe();
  }

  beforeInput(): void {
    if (this.hasClock) this.stageTimers.startedAt();
  }

  find(id: string): Stage | undefined {
    return this.stages.find((stage) => stage.id === id);
  }

  /** The stage for an operator that has just subscribed to the entries of `upstream` from index `from` on. */
  stageFor(name: string, keeps: DurableOperator['keeps'], from: number): Stage {
    const upstream = this.upstream.splice(from);
    if (!this.isBuilt) this.stages.push(new Stage(name, keeps, upstream, this.host, this.stageTimers));
    const stage = this.stages[this.position++];
    if (stage?.name !== name)
      throw new Error(`${name} was not in the pipe at first: a pipe must be the same on each subscription`);
    this.upstream.push(stage);
    return stage;
  }

  refuse(name: string, problem: string, remedy: string): void {
    this.refusal ??= `${name} ${problem}. Use ${remedy}, or accept that a stop loses what it holds with volatile(…)`;
  }

  /** Refuses the pipe if it has an RxJS timer from index `from` on, since such a timer feeds the step's results. */
  refuseTimers(from: number): void {
    const name = this.rxjsTimers[from];
    if (name) this.refuse(name, 'is a timer that no checkpoint covers', 'the ticks source or state.wakeAt');
  }

  private onInputSubscribed(): void {
    this.upstream.push('input');
    const original = this.isBuilt || this.originalsAllowed > 0 ? undefined : findOriginal();
    if (original) {
      this.refusal ??=
        `it uses RxJS's own ${original}, which keeps no state for each key. Import operators from "rxjs" itself; ` +
        'in tests, resolve "rxjs" to "freshet/rxjs", as the vitest.config.mjs from `freshet init` does';
    }
  }
}
