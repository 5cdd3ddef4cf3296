// Barrier alignment, on which checkpoints depend: a task snapshots and forwards a barrier only when every input channel
// has delivered it and no work is in flight. Until then it takes nothing from behind the barrier.
import type { Meter } from '../platform/metrics/meter.js';
import { type Clock, oncePerTurn, pause } from '../platform/clock.js';
import { sum } from '../platform/collections.js';
import { messageOf } from '../platform/errors.js';
import { hashText } from '../platform/hash.js';
import { NO_KEY } from '../api/keys.js';
import type { TaskSnapshot } from '../api/snapshot.js';
import type { TaskHost } from './host.js';
import { InputChannel } from './input-channel.js';
import { Moments, variabilityOf } from './moments.js';
import type { Partitioner } from './partitioner.js';
import { Sampler } from './sampler.js';
import { type Barrier, forkBranch, type Item, Tuple } from './tuple.js';

/** How long a task may keep the thread before it yields to timers and sockets. */
export const SLICE_MS = 4;

/** The task takes no input while this many of its rejections wait for the host to record them. */
const MAX_UNCONFIRMED_REJECTIONS = 256;

/** What a task cannot tell from its channels alone. */
export interface InputLayout {
  /** Each key's tuples come in their order of arrival. */
  isOrdered: boolean;
  /** The step's inputs, by index, that lack a channel because a log's node is away. */
  missing: readonly number[];
}

/** One instance of a step. This base class handles input channels, outputs, backpressure, barriers and watermarks. */
export abstract class Task {
  readonly meter: Meter;
  readonly clock: Clock;
  protected readonly inputChannels: InputChannel[] = [];
  protected readonly partitioners: Partitioner[] = [];
  /** The minimum of the input channels' watermarks. */
  watermark = -Infinity;
  /** The task has processed all that was logged before its epoch, so its state is no older than it was then. */
  hasCaughtUp = false;
  private caughtUpInputs = 0;
  /** Schedules `work`. */
  readonly wake: () => void;
  private readonly salt: number;
  private readonly sampler: Sampler;
  /** For each stage that makes asynchronous calls: its limit on calls in flight, and how long they take. */
  private readonly stages: { limit: number; times: Moments }[] = [];
  /** See `Progress`. */
  protected complete = -Infinity;
  protected layout: InputLayout = { isOrdered: true, missing: [] };
  private forwardedWatermark = -Infinity;
  /** More than the watermark has changed since the task last forwarded one. */
  private hasNewProgress = false;
  private nextChannel = 0;
  private holds = 0;
  /** The number of asynchronous calls and writes that have begun and not ended. */
  inFlight = 0;
  /** The inputs that `mergeMap` and the like have not finished with. `inFlight` counts each such operator once. */
  unfinished = 0;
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

  /** Fires the timers that the watermark has passed. Returns false if some are still due. */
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
    // Not `>`, because the watermark moves back when a node corrects its clock.
    return this.watermark !== this.forwardedWatermark || this.hasNewProgress;
  }

  get queued(): number {
    return this.inputChannels.reduce((sum, channel) => sum + channel.length, 0);
  }

  /** The limit on calls in flight, if there are calls. For several stages, it is that of one stage as fast as the slowest. */
  get concurrency(): number | undefined {
    const { stages } = this;
    if (stages.length < 2) return stages[0]?.limit;
    const totalMs = ({ times }: (typeof stages)[number]): number => times.count * times.mean;
    const slowest = Math.max(...stages.map((stage) => totalMs(stage) / stage.limit));
    return slowest > 0 ? sum(stages, totalMs) / slowest : undefined;
  }

  /** The squared coefficient of variation of the time between recent arrivals. */
  get arrivalVariability(): number {
    return variabilityOf(this.sampler.gaps);
  }

  /** The squared coefficient of variation of recent service times. */
  get serviceVariability(): number {
    return variabilityOf(this.sampler.times, ...this.stages.map(({ times }) => times));
  }

  /** Registers a stage that has up to `limit` calls in flight. Returns a function that records each call's duration. */
  addStage(limit: number): (ms: number) => void {
    const times = new Moments();
    this.stages.push({ limit, times });
    return (ms) => {
      this.meter.asyncMs += ms;
      times.add(ms);
    };
  }

  /** Call when the stages are replaced. */
  protected clearStages(): void {
    this.stages.length = 0;
  }

  takeSampledKeys(): string[] {
    return this.sampler.takeKeys();
  }

  /** See `InputChannel` for `queueMs`. */
  addInput(onPressure: (full: boolean) => void, queueMs?: number): InputChannel {
    const channel = new InputChannel(this, this.clock, onPressure, queueMs);
    this.inputChannels.push(channel);
    return channel;
  }

  /** Call once the input channels have been added. */
  describeInputs(layout: InputLayout): void {
    this.layout = layout;
  }

  addOutput(partitioner: Partitioner): void {
    this.partitioners.push(partitioner);
  }

  partitionersTo(step: string): Partitioner[] {
    return this.partitioners.filter(({ to }) => to === step);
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

  /** Marks the start of work that a barrier must wait for. `endWork` must follow. */
  beginWork(): void {
    if (this.inFlight++ === 0) this.inFlightSince = this.clock.monotonic();
  }

  endWork(): void {
    if (--this.inFlight > 0 || this.stopped) return;
    this.meter.asyncBusyMs += this.clock.monotonic() - this.inFlightSince;
    this.advance();
    for (const action of this.onIdle.splice(0)) this.whenIdle(action);
  }

  take(item: Item, channel: InputChannel): void {
    if (item instanceof Tuple) {
      this.meter.received++;
      channel.taken++;
      item.isSpread = channel.isShared && item.key === NO_KEY;
      this.host.tap?.onInput(item);
      const timed = this.sampler.begin(item);
      this.process(item);
      if (timed) this.sampler.end();
    } else if ('watermark' in item) {
      channel.watermark = item.watermark;
      channel.complete = item.complete ?? -Infinity;
      channel.activeAt = item.activeAt ?? -Infinity;
      this.hasNewProgress ||= item.complete !== undefined;
      this.onWatermark();
    } else if ('caughtUp' in item) {
      if (++this.caughtUpInputs === this.inputChannels.length) this.whenIdle(() => this.passCaughtUp());
    } else {
      channel.atBarrier = true;
      if (this.inputChannels.every(({ atBarrier }) => atBarrier)) this.passBarrier(item);
    }
  }

  /** Takes queued input from the channels in rotation, for one time slice. */
  work(): void {
    const channels = this.inputChannels;
    const start = this.clock.monotonic();
    this.advance();
    for (let empty = 0; empty < channels.length && !this.isHeld;) {
      const channel = channels[(this.nextChannel = (this.nextChannel + 1) % channels.length)]!;
      const item = channel.next();
      empty = item ? 0 : empty + 1;
      if (!item) continue;
      // The clock is read only for an item: a task that a thousand gateways feed finds most channels empty.
      const now = this.clock.monotonic();
      if (item instanceof Tuple) this.meter.waitMs += now - item.queuedAt;
      this.take(item, channel);
      if (now - start > SLICE_MS) return this.wake();
    }
  }

  /** Makes a dead letter. `cause` is a reason or a thrown value. `partitioner` is given if the tuple is an output. */
  reject(tuple: Tuple, cause: unknown, partitioner?: Partitioner): void {
    this.meter.failed++;
    this.noteChange();
    this.beginWork();
    if (++this.rejections === MAX_UNCONFIRMED_REJECTIONS) this.hold();
    void this.host.reject(tuple.value, messageOf(cause), { tuple, cause, partitioner }).then(() => {
      if (this.rejections-- === MAX_UNCONFIRMED_REJECTIONS) this.release();
      this.endWork();
    });
  }

  /** Runs each action as if it were input: only while the task is not held, and in time slices. */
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

  /** Takes back the dead letter of an input. */
  redeliverInput(tuple: Tuple): void {
    this.meter.received++;
    this.process(tuple);
  }

  /** Takes back the dead letter of an output for which `partitioner` could not compute a key. */
  redeliverOutput(tuple: Tuple, partitioner: Partitioner): void {
    let key: string;
    try {
      key = partitioner.keyFor(tuple.value, tuple.key);
    } catch (error) {
      return this.reject(tuple, error, partitioner);
    }
    partitioner.send(tuple.value, key, tuple.origin, tuple.branch);
  }

  protected emit(value: unknown, cause: Tuple): void {
    const n = cause.emitted++;
    const branch = n === 0 ? cause.branch : forkBranch(cause.branch, this.salt, n);
    this.meter.sent++;
    this.sampler.pause(value);
    this.host.tap?.onOutput(value, cause);
    let key = cause.key;
    let keyedBy: Partitioner['keyOf'];
    for (const partitioner of this.partitioners) {
      try {
        // The branches of one keyed stream share its key.
        if (partitioner.keyOf !== keyedBy) key = partitioner.keyFor(value, cause.key);
        keyedBy = partitioner.keyOf;
      } catch (error) {
        this.reject(new Tuple(value, cause.key, cause.origin, branch), error, partitioner);
        continue;
      }
      partitioner.send(value, key, cause.origin, branch);
    }
    this.sampler.resume();
  }

  /** Tells the host that the next checkpoint has something to save. */
  noteChange(): void {
    if (this.changed) return;
    this.changed = true;
    this.host.onChange();
  }

  whenIdle(action: () => void): void {
    if (this.inFlight === 0) action();
    else this.onIdle.push(action);
  }

  /** A channel has brought a watermark. The task has got as far as its slowest channel. */
  protected onWatermark(): void {
    let [watermark, complete] = [Infinity, this.layout.missing.length > 0 ? -Infinity : Infinity];
    for (const channel of this.inputChannels) {
      watermark = Math.min(watermark, channel.watermark);
      complete = Math.min(complete, channel.complete);
    }
    this.setProgress(watermark, complete);
  }

  protected setProgress(watermark: number, complete: number): void {
    this.watermark = watermark;
    if (complete > -Infinity && complete !== this.complete)
      [this.complete, this.hasNewProgress] = [complete, true];
    this.advance();
  }

  /** No result that is still to come has an earlier arrival time than this. */
  protected outputWatermark(): number {
    return this.watermark;
  }

  /** Fires due timers, and forwards the watermark once nothing older can still be emitted. */
  protected advance(): void {
    if (!this.isBehindWatermark || !this.fireTimers() || this.inFlight > 0) return;
    this.forwardedWatermark = this.watermark;
    this.hasNewProgress = false;
    const watermark = this.outputWatermark();
    const complete = watermark < this.watermark ? Math.min(watermark, this.complete) : this.complete;
    for (const partitioner of this.partitioners) partitioner.sendWatermark(watermark, complete);
  }

  protected passCaughtUp(): void {
    this.hasCaughtUp = true;
    for (const partitioner of this.partitioners)
      if (partitioner.feedsState) partitioner.sendToAll({ caughtUp: true });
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
      for (const partitioner of this.partitioners) partitioner.sendToAll(barrier);
      // Taken after forwarding the barrier, because a channel may reject tuples that it holds ahead of the barrier.
      const letters = this.host.takeLetters?.();
      if (barrier.final) return;
      for (const channel of this.inputChannels) channel.atBarrier = false;
      this.release();
    });
  }
}
