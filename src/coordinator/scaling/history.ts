// A region's recent samples, about one a second, all from one epoch and one layout of its tasks.
//
// A burst must not pass for an overload. So a span of samples is cut in three parts, and only what holds in all three
// counts: one burst reaches at most two. The shortest span finds a steady overload. Longer ones find an overload that is
// too slight to tell from chance at first, or one that comes in batches, once a part is about as long as their period.
import type { Service } from '../../model/task.js';
import { sum } from '../../platform/collections.js';
import { type Region, stepOf } from '../../api/execution-graph.js';
import type { Graph } from '../../api/graph.js';
import { keySharesOf } from './key-shares.js';
import type { MeasuredRegion } from './load.js';
import { type RegionSample, stepsOf, type TaskSample } from './sample.js';

const PART_LENGTHS = Array.from({ length: 20 }, (_, i) => i + 1);
const KEPT = 3 * PART_LENGTHS.at(-1)! + 1;
/** Key shares and selectivities come from this many samples. */
const UNEVEN_SAMPLES = 30;
/** A backlog has grown if its rise exceeds all of these: tuples, a share of the input, and deviations of the input. */
const GROWTH = { tuples: 2, share: 0.02, deviations: 3 };

/** Three consecutive parts, up to the latest sample, over which the backlog has grown. */
export interface Span {
  parts: RegionSample[][];
  /** The backlog has grown in each part, and not only overall. */
  isSteady: boolean;
}

const mean = <T>(items: readonly T[], of: (item: T) => number): number => sum(items, of) / items.length;

export class RegionHistory {
  private readonly samples: RegionSample[] = [];

  constructor(
    private readonly topology: Graph,
    readonly region: Region,
  ) {}

  get latest(): RegionSample | undefined {
    return this.samples.at(-1);
  }

  add(sample: RegionSample): void {
    if (this.samples.push(sample) > KEPT) this.samples.shift();
  }

  /** The shortest first. A region that keeps up has none. */
  growingSpans(): Span[] {
    const { samples } = this;
    return PART_LENGTHS.filter((length) => samples.length > 3 * length).flatMap((length) => {
      const ends = [3, 2, 1, 0].map((back) => samples.length - 1 - back * length);
      const rises = ends.slice(1).map((end) => samples[end]!.waiting - samples[end - length]!.waiting);
      const growth = sum(rises, (rise) => rise);
      if (rises[2]! <= 0 || growth <= GROWTH.tuples) return [];
      const parts = ends.slice(1).map((end) => samples.slice(end - length + 1, end + 1));
      const input = sum(parts.flat(), ({ offered }) => offered);
      // A batch raises the backlog even where there is time to work it off, so it is the lows between batches that must
      // rise. A sample can miss a low by a second's work.
      const lowIn = (end: number): number =>
        Math.min(...samples.slice(end - length, end + 1).map(({ waiting }) => waiting));
      if (this.hasPauses && lowIn(ends[3]!) - lowIn(ends[1]!) <= input / (3 * length)) return [];
      const chance = GROWTH.deviations * this.deviation() * Math.sqrt(3 * length);
      return growth > Math.max(GROWTH.share * input, chance)
        ? { parts, isSteady: rises.every((rise) => rise > 0) }
        : [];
    });
  }

  /** The last few seconds. */
  measureRecent(): MeasuredRegion {
    return this.measure(this.samples.slice(-3));
  }

  /** Rates and service times from `part`. What is too uneven to tell from it comes from more samples. */
  measure(part: RegionSample[]): MeasuredRegion {
    const { region, topology } = this;
    const samples = this.samples.slice(-UNEVEN_SAMPLES);
    const tasksIn = (some: RegionSample[], unit: string): TaskSample[] =>
      some.flatMap(({ tasks }) => tasks.get(unit)!);
    const rateIn = (unit: string): number =>
      sum(tasksIn(part, unit), ({ inputRate }) => inputRate) / part.length;
    const units = stepsOf(region).map((unit) => {
      const { id } = unit;
      const all = tasksIn(samples, id);
      const received = sum(all, ({ inputRate }) => inputRate);
      return {
        id,
        inputs: unit.inputs.map(({ from, index }) => ({
          from,
          broadcast: stepOf(topology, unit).inputs[index]!.broadcast,
        })),
        nodes: part[0]!.tasks.get(id)!.map(({ node }) => node),
        throughput: rateIn(id),
        selectivity: received > 0 ? sum(all, ({ outputRate }) => outputRate) / received : 1,
        service: serviceOf(rateIn(id) > 0 ? tasksIn(part, id) : all),
        keys: keySharesOf(samples.map(({ tasks }) => tasks.get(id)!)),
      };
    });
    const threadUseOf = (node: string): number => mean(part, ({ nodes }) => nodes.get(node)!.threadUse);
    return {
      offered: new Map(region.heads.map(({ id }) => [id, rateIn(id)])),
      units,
      threadUse: new Map([...part[0]!.nodes.keys()].map((node) => [node, threadUseOf(node)])),
    };
  }

  private get hasPauses(): boolean {
    return this.samples.some(({ offered }, i) => i > 0 && offered < this.samples[i - 1]!.offered / 2);
  }

  /** How much the offered rate varies from one sample to the next. As a median, it ignores a lasting change. */
  private deviation(): number {
    const { samples } = this;
    const changes = samples.slice(1).map(({ offered }, i) => Math.abs(offered - samples[i]!.offered));
    const poisson = Math.sqrt(mean(samples, ({ offered }) => offered));
    return Math.min(poisson, changes.sort((a, b) => a - b)[(changes.length - 1) >> 1]!);
  }
}

function serviceOf(tasks: TaskSample[]): Service {
  const received = sum(tasks, ({ inputRate }) => inputRate) || 1;
  return {
    serviceMs: sum(tasks, ({ inputRate, serviceMs }) => inputRate * serviceMs) / received,
    mainThreadMs: sum(tasks, ({ inputRate, syncMs }) => inputRate * syncMs) / received,
    concurrency: tasks.findLast(({ concurrency }) => concurrency)?.concurrency,
  };
}
