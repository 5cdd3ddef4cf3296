// What a node's tasks send over each link. Bytes are followed through the tasks at their estimated ratios of output to
// input, and not at their recent sizes, so a switch shows on the link at once and is not made twice.
import { bytesPerMs, linkUtilisation } from '../model/link.js';
import { ensure, sum } from '../platform/collections.js';
import type { Estimate } from './classifier.js';
import type { Limits, LinkName, LinkReading, TaskReading } from './observation.js';

export const UPLINK = 'the uplink';

/** A backlog is tolerated up to `keptMs` of the link's time. The rest is to be cleared within `clearMs`. */
const BACKLOG = { keptMs: 600, clearMs: 4_000 };
const WIRE_MEMORY_MS = 10_000;
/** Bytes on the wire and bytes emitted are taken to agree within this factor. */
const WIRE_NOISE = 1.2;

/** Estimates of bandwidth within `factor` of their mean differ by noise, and are averaged over `ms`. */
const WAVERING = { factor: 1.5, ms: 8_000 };

export interface LinkLoad {
  name: LinkName;
  mbps: number;
  /** The standard deviation of its estimates, as a share of `mbps`. A switch leaves this much more room. */
  margin: number;
  /** How many links of that bandwidth share the traffic. */
  count: number;
  /** The share of them that the choices in use ask for. */
  utilisation: number;
  /** The further share that would clear the backlog soon. */
  catchUp: number;
  /** Bytes on this link for each byte that a task emits. */
  reach: (task: TaskReading) => number;
}

type EstimateOf = (task: TaskReading) => Estimate | undefined;

export const declaredUplink = ({ uplinkMbps, uplinks }: Limits): LinkReading[] =>
  uplinkMbps ? [{ name: UPLINK, mbps: uplinkMbps, count: uplinks }] : [];

const catchUpOf = ({ mbps, backlogBytes = 0 }: LinkReading): number =>
  Math.max(0, backlogBytes / bytesPerMs(mbps) - BACKLOG.keptMs) / BACKLOG.clearMs;

/** Returns how many bytes cross `link` for each byte that a task emits, straight from it or after later steps. */
export function reachOf(
  link: LinkName,
  tasks: readonly TaskReading[],
  estimateOf: EstimateOf,
): LinkLoad['reach'] {
  const byId = new Map(tasks.map((task) => [task.id, task]));
  const known = new Map<TaskReading, number>();
  function through(id: string | undefined): number {
    const next = byId.get(id ?? '');
    if (!next) return 0;
    const { emittedBytes = 0, inputBytes = 0 } = estimateOf(next) ?? {};
    return (inputBytes > 0 ? emittedBytes / inputBytes : 1) * reach(next);
  }
  const reach = (task: TaskReading): number =>
    ensure(known, task, () =>
      sum(task.outputs, ({ share, links, to }) => share * (links.includes(link) ? 1 : through(to))),
    );
  return reach;
}

/** Compares what crossed a link with what tasks emitted to it. Encoding and compression make them differ, as do other senders. */
class WireAccount {
  private readonly recent = { ms: 0, wire: 0, emitted: 0 };
  private last: { now: number; wire: number; emitted: number } | undefined;

  /** Below 1 if tuples shrink on the wire. */
  get scale(): number {
    const { wire, emitted } = this.recent;
    return wire > 0 && wire * WIRE_NOISE < emitted ? wire / emitted : 1;
  }

  get otherBytesPerSecond(): number {
    const { ms, wire, emitted } = this.recent;
    return wire > emitted * WIRE_NOISE ? (1_000 * (wire - emitted)) / ms : 0;
  }

  add(now: number, wire: number, emitted: number): void {
    const { last, recent } = this;
    this.last = { now, wire, emitted };
    // Counts begin again with each run, and tasks come and go.
    if (!last || wire < last.wire || emitted < last.emitted) return;
    const kept = Math.exp((last.now - now) / WIRE_MEMORY_MS);
    recent.ms = recent.ms * kept + now - last.now;
    recent.wire = recent.wire * kept + wire - last.wire;
    recent.emitted = recent.emitted * kept + emitted - last.emitted;
  }
}

/** Averages a link's estimates while they only waver, and follows them at once when they jump or a backlog confirms them. */
class MeanBandwidth {
  mbps = Infinity;
  private variance = 0;
  private since = 0;
  private lastAt = 0;

  get margin(): number {
    return Math.sqrt(this.variance);
  }

  add(now: number, reading: LinkReading): void {
    const { mbps } = reading;
    const ms = now - this.lastAt;
    this.lastAt = now;
    const isNoise = mbps < this.mbps * WAVERING.factor && this.mbps < mbps * WAVERING.factor;
    if (!isNoise || catchUpOf(reading) > 0) {
      [this.mbps, this.since] = [mbps, now];
      return;
    }
    const weight = 1 - Math.exp(-ms / WAVERING.ms);
    this.variance += ((mbps / this.mbps - 1) ** 2 - this.variance) * weight;
    this.mbps += (mbps - this.mbps) * Math.max(weight, ms / (now - this.since || 1));
  }
}

export class LinkLoads {
  private accounts = new Map<LinkName, { wire: WireAccount; bandwidth: MeanBandwidth }>();

  observe(now: number, links: readonly LinkReading[], tasks: readonly TaskReading[]): void {
    this.accounts = new Map(
      links.map(({ name }) => [
        name,
        this.accounts.get(name) ?? { wire: new WireAccount(), bandwidth: new MeanBandwidth() },
      ]),
    );
    for (const link of links) {
      const { name, sentBytes } = link;
      const { wire, bandwidth } = this.accounts.get(name)!;
      bandwidth.add(now, link);
      if (sentBytes === undefined) continue;
      const emitted = sum(tasks, ({ outputs, emittedBytes }) =>
        sum(outputs, ({ share, links }) => (links.includes(name) ? share * emittedBytes : 0)),
      );
      wire.add(now, sentBytes, emitted);
    }
  }

  /** The links that have a limit, and whose traffic some choice could change. */
  of(
    links: readonly LinkReading[],
    tasks: readonly TaskReading[],
    rateOf: (task: TaskReading) => number,
    estimateOf: EstimateOf,
  ): LinkLoad[] {
    return links.flatMap((link) => {
      const { name, count = 1 } = link;
      const { wire, bandwidth } = this.accounts.get(name)!;
      const { mbps, margin } = bandwidth;
      const emittedReach = reachOf(name, tasks, estimateOf);
      if (mbps === Infinity || !tasks.some((task) => task.candidates.length > 1 && emittedReach(task) > 0))
        return [];
      const { scale, otherBytesPerSecond } = wire;
      const reach = (task: TaskReading): number => scale * emittedReach(task);
      const fromTasks = sum(
        tasks,
        (task) => task.outsideShare * rateOf(task) * (estimateOf(task)?.emittedBytes ?? 0) * reach(task),
      );
      const utilisation = linkUtilisation(fromTasks + otherBytesPerSecond, mbps * count);
      return { name, mbps, margin, count, utilisation, catchUp: catchUpOf(link), reach };
    });
  }
}
