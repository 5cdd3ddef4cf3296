// The rule that checkpoints rest on: a task passes a barrier on only when every inlet has delivered it and no
// work is in flight, and takes nothing from behind the barrier until then.
import type { Meter } from '../platform/metrics/meter.js';
import { type Clock, oncePerTurn, pause } from '../platform/clock.js';
import { messageOf } from '../platform/errors.js';
import { hashText } from '../platform/hash.js';
import { NO_KEY } from '../api/keys.js';
import type { TaskSnapshot } from '../api/snapshot.js';
import type { TaskHost } from './host.js';
import { type Consumer, InputChannel } from './input-channel.js';
import type { Partitioner } from './partitioner.js';
import { Sampler } from './sampler.js';
import { type Barrier, forkBranch, type Item, Tuple } from './tuple.js';

/** How long a task may keep the thread before timers and sockets get a turn. */
export const SLICE_MS = 4;

const MAX_UNCONFIRMED_REJECTIONS = 256;

/** One instance of a step: its inlets, its routes, backpressure, barriers and watermarks. */
export abstract class Task implements Consumer {
  readonly meter: Meter;
  readonly clock: Clock;
  protected readonly inlets: InputChannel[] = [];
  protected readonly routes: Partitioner[] = [];
  /** The least of its inlets' watermarks. */
  protected watermark = -Infinity;
  protected readonly wake: () => void;
  private readonly salt: number;
  private readonly sampler: Sampler;
  private forwardedWatermark = -Infinity;
  private nextInlet = 0;
  private holds = 0;
  /** Calls and writes that have begun and not ended. */
  inFlight = 0;
  private inFlightSince = 0;
  private onIdle: (() => void)[] = [];
  private onRelease: (() => void) | undefined;
  private rejections = 0;
  private changed = false;

  constructor(readonly host: TaskHost) {
    this.meter = host.meter;
    this.clock = host.clock;
    this.salt = hashText(host.context.step);
    this.sampler = new Sampler(host.clock, host.meter);
    this.wake = oncePerTurn(host.clock, () => this.work());
    host.context.signal.addEventListener('abort', () => {
      this.hold();
      this.onRelease?.();
    });
  }

  protected abstract process(tuple: Tuple): void;

  protected abstract snapshot(): TaskSnapshot | Promise<TaskSnapshot>;

  /** Fires the timers that the watermark has passed, and says whether none is left. */
  protected fireTimers(): boolean {
    return true;
  }

  get isHeld(): boolean {
    return this.holds > 0;
  }

  get stopped(): boolean {
    return this.host.context.signal.aborted;
  }

  get isBehindWatermark(): boolean {
    // It can move back, when a node corrects its clock.
    return this.watermark !== this.forwardedWatermark;
  }

  get queued(): number {
    return this.inlets.reduce((sum, inlet) => sum + inlet.length, 0);
  }

  addInput(onPressure: (full: boolean) => void): InputChannel {
    const inlet = new InputChannel(this, this.clock, onPressure);
    this.inlets.push(inlet);
    return inlet;
  }

  addOutput(route: Partitioner): void {
    this.routes.push(route);
  }

  routesTo(step: string): Partitioner[] {
    return this.routes.filter(({ to }) => to === step);
  }

  /** Takes no more input until the matching `release`. */
  hold(): void {
    this.holds++;
  }

  release(): void {
    if (--this.holds > 0) return;
    this.wake();
    this.onRelease?.();
  }

  readonly onPressure = (full: boolean): void => (full ? this.hold() : this.release());

  /** Brackets work that a barrier must wait for. */
  beginWork(): void {
    if (this.inFlight++ === 0) this.inFlightSince = this.clock.monotonic();
  }

  endWork(): void {
    if (--this.inFlight > 0 || this.stopped) return;
    this.meter.asyncBusyMs += this.clock.monotonic() - this.inFlightSince;
    this.advance();
    for (const action of this.onIdle.splice(0)) this.whenIdle(action);
  }

  take(item: Item, inlet: InputChannel): void {
    if (item instanceof Tuple) {
      this.meter.received++;
      inlet.taken++;
      item.isSpread = inlet.isShared && item.key === NO_KEY;
      const timed = this.sampler.begin(item.value);
      this.process(item);
      if (timed) this.sampler.end();
    } else if ('watermark' in item) {
      inlet.watermark = item.watermark;
      this.watermark = this.inlets.reduce((least, { watermark }) => Math.min(least, watermark), Infinity);
      this.advance();
    } else {
      inlet.atBarrier = true;
      if (this.inlets.every(({ atBarrier }) => atBarrier)) this.passBarrier(item);
    }
  }

  /** Takes queued input, from each inlet in turn, for one slice of time. */
  work(): void {
    const { inlets } = this;
    const start = this.clock.monotonic();
    this.advance();
    for (let empty = 0; empty < inlets.length && !this.isHeld;) {
      const inlet = inlets[(this.nextInlet = (this.nextInlet + 1) % inlets.length)]!;
      const item = inlet.next();
      empty = item ? 0 : empty + 1;
      if (!item) continue;
      // Only now, since a task that a thousand gateways feed finds most of its inlets empty.
      const now = this.clock.monotonic();
      if (item instanceof Tuple) this.meter.waitMs += now - item.queuedAt;
      this.take(item, inlet);
      if (now - start > SLICE_MS) return this.wake();
    }
  }

  /** Makes a dead letter of a tuple. `cause` is a reason, or what was thrown. `route` is given for an output. */
  reject(tuple: Tuple, cause: unknown, route?: Partitioner): void {
    this.meter.failed++;
    this.noteChange();
    this.beginWork();
    if (++this.rejections === MAX_UNCONFIRMED_REJECTIONS) this.hold();
    void this.host.reject(tuple.value, messageOf(cause), { tuple, cause, route }).then(() => {
      if (this.rejections-- === MAX_UNCONFIRMED_REJECTIONS) this.release();
      this.endWork();
    });
  }

  /** Runs each action as if it were input: only while the task is not held, and a slice of time at once. */
  async interleave(actions: Iterable<() => void>): Promise<void> {
    let start = this.clock.monotonic();
    for (const action of actions) {
      if (this.clock.monotonic() - start > SLICE_MS) {
        await pause(this.clock, 0);
        start = this.clock.monotonic();
      }
      while (this.isHeld) {
        this.host.context.signal.throwIfAborted();
        await new Promise<void>((resolve) => (this.onRelease = resolve));
        this.onRelease = undefined;
      }
      action();
    }
  }

  /** For an input that it once rejected. */
  takeAgain(tuple: Tuple): void {
    this.meter.received++;
    this.process(tuple);
  }

  /** For an output that `route` once could not key. */
  sendAgain(tuple: Tuple, route: Partitioner): void {
    let key: string;
    try {
      key = route.keyFor(tuple.value, tuple.key);
    } catch (error) {
      return this.reject(tuple, error, route);
    }
    route.send(tuple.value, key, tuple.origin, tuple.branch);
  }

  protected emit(value: unknown, cause: Tuple): void {
    const n = cause.emitted++;
    const branch = n === 0 ? cause.branch : forkBranch(cause.branch, this.salt, n);
    this.meter.sent++;
    this.sampler.pause(value);
    let key = cause.key;
    let keyedBy: Partitioner['keyOf'];
    for (const route of this.routes) {
      try {
        // The branches of one keyed stream share its key.
        if (route.keyOf !== keyedBy) key = route.keyFor(value, cause.key);
        keyedBy = route.keyOf;
      } catch (error) {
        this.reject(new Tuple(value, cause.key, cause.origin, branch), error, route);
        continue;
      }
      route.send(value, key, cause.origin, branch);
    }
    this.sampler.resume();
  }

  noteChange(): void {
    if (this.changed) return;
    this.changed = true;
    this.host.onChange();
  }

  protected whenIdle(action: () => void): void {
    if (this.inFlight === 0) action();
    else this.onIdle.push(action);
  }

  /** Acts on the watermark, and passes it on once nothing older can still come out. */
  protected advance(): void {
    if (!this.isBehindWatermark || !this.fireTimers() || this.inFlight > 0) return;
    const watermark = (this.forwardedWatermark = this.watermark);
    for (const route of this.routes) {
      if (route.carriesWatermarks) for (const outlet of route.outlets) outlet.send({ watermark });
    }
  }

  protected passBarrier(barrier: Barrier): void {
    this.hold();
    this.whenIdle(() => {
      this.changed = false;
      new Promise<TaskSnapshot>((resolve) => resolve(this.snapshot())).then(
        (snapshot) =>
          this.stopped ||
          this.host.onSnapshot(barrier, letters?.length ? { ...snapshot, letters } : snapshot),
        (error) => this.stopped || this.host.onFailure(error),
      );
      for (const { outlets } of this.routes) for (const outlet of outlets) outlet.send(barrier);
      // Only now, since an outlet may reject what it holds ahead of the barrier.
      const letters = this.host.cutLetters?.();
      if (barrier.final) return;
      for (const inlet of this.inlets) inlet.atBarrier = false;
      this.release();
    });
  }
}
