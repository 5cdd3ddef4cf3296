// Feeds kept input to a topology's tasks in order of arrival, with time passing as it did.
import { systemClock } from '../../platform/clock.js';
import { dependsOnWatermarks } from '../../runtime/order.js';
import { PROMPT_WATERMARK_MS } from '../../runtime/tuple.js';
import { joinOf } from '../../api/join.js';
import type { LeftOut } from './range-filter.js';
import { type Gap, KeptInput } from './kept-input.js';
import type { Range } from './range.js';
import { isWindow, type Scope } from './scope.js';
import { ReplayTasks, type ReplayEnvironment } from './tasks.js';

/** As often as a run's watermarks come while input flows. */
const WATERMARK_MS = 100;
const RECORDS_A_TURN = 256;
/** A live log may still be about to get records that arrived this recently. */
const UNWRITTEN_MS = 100;
/** How many times a replay rereads a live log, whose new records may amend a window of the range. */
const ROUNDS = 3;

export interface Progress {
  /** The arrival time reached, and the share of the replay that is done, from 0 to 1. */
  time: number;
  share: number;
  records: number;
}

export interface ReplayOptions extends Range, ReplayEnvironment {
  /** State is warmed on the input from here on. */
  warmFrom: number;
  onGap(source: string, gap: Gap): void;
  /** Called every few hundred records. */
  onProgress(progress: Progress): void;
}

export interface Outcome {
  /** How many records arrived in the range. */
  records: number;
  /** When the oldest record that was read arrived. */
  firstAt: number;
  leftOut: LeftOut[];
}

export async function replay(scope: Scope, options: ReplayOptions): Promise<Outcome> {
  const input = new KeptInput(scope.logs, scope.warmed.size > 0 ? options.warmFrom : options.from);
  const tasks = new ReplayTasks(scope, options, options);
  try {
    await tasks.start();
    const isPrompt = scope.topology.steps.some((step) => dependsOnWatermarks(scope.topology, step));
    const feeder = new Feeder(input, tasks, options, isPrompt ? PROMPT_WATERMARK_MS : WATERMARK_MS);
    // Only the input after the range can tell whether a window got more, or what a join was waiting for.
    const limit = scope.topology.steps.some((step) => isWindow(step) || joinOf(step)) ? Infinity : options.to;
    if (input.isLive) {
      for (let round = 0; round < ROUNDS; round++)
        await feeder.feedUntil(Math.min(limit, systemClock.now() - UNWRITTEN_MS));
    } else {
      await feeder.feedUntil(limit, Math.min(limit, input.lastUp));
    }
    await tasks.finish();
    return { records: feeder.inRange, firstAt: feeder.firstAt, leftOut: tasks.filter.leftOut() };
  } finally {
    tasks.close();
    input.close();
  }
}

class Feeder {
  readonly firstAt: number;
  inRange = 0;
  private records = 0;
  private watermark = -Infinity;
  private restarts = 0;

  constructor(
    private readonly input: KeptInput,
    private readonly tasks: ReplayTasks,
    private readonly options: ReplayOptions,
    private readonly watermarkMs: number,
  ) {
    this.firstAt = input.nextBefore(Infinity)?.at ?? Infinity;
  }

  /** Sends the records that arrived before `time`. Timers then fire up to `end`. */
  async feedUntil(time: number, end = time): Promise<void> {
    const { input, tasks, options, firstAt } = this;
    input.follow();
    for (let cursor; (cursor = input.nextBefore(time));) {
      const { at, gap, log } = cursor;
      if (gap) {
        await tasks.catchUp();
        tasks.addGap(log.source, gap);
        options.onGap(log.source, gap);
      }
      if (this.nextRestart <= at) await this.restartUntil(at);
      if (at - this.watermark >= this.watermarkMs) {
        this.advanceTo((this.watermark = at));
        if (tasks.hasTimersDue) await tasks.catchUp();
      }
      tasks.send(log.source, cursor.take());
      if (at >= options.from && at < options.to) this.inRange++;
      if (++this.records % RECORDS_A_TURN > 0 && !tasks.isFull) continue;
      options.onProgress({
        time: at,
        share: at < end ? (at - firstAt) / (end - firstAt) : 1,
        records: this.records,
      });
      await tasks.pace();
    }
    // A log whose next record lies after the range may have lost its records within the range.
    for (const cursor of input.cursors) {
      if (cursor.at < Infinity && cursor.gap) options.onGap(cursor.log.source, cursor.gap);
    }
    await this.restartUntil(end);
    this.advanceTo(end);
    await tasks.catchUp();
  }

  private advanceTo(time: number): void {
    const behind = this.input.cursors.filter(({ isBehind }) => isBehind).map(({ log }) => log.source);
    this.tasks.advanceTo(time, behind);
  }

  private get nextRestart(): number {
    return this.input.uptimes[this.restarts]?.from ?? Infinity;
  }

  /** Repeats the run's restarts: no timer fired while it was down, and steps saw the new start time before any did. */
  private async restartUntil(time: number): Promise<void> {
    const { tasks, input } = this;
    for (; this.nextRestart <= time; this.restarts++) {
      this.advanceTo(Math.min(this.nextRestart, input.uptimes[this.restarts - 1]?.until ?? -Infinity));
      await tasks.catchUp();
      tasks.startedAt = this.nextRestart;
    }
  }
}
