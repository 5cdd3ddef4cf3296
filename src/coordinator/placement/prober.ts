// Has nodes measure their links. Beyond `FULL_PACE_NODES`, the total rate of probes does not grow with the cluster.
import { type Clock, pause } from '../../platform/clock.js';
import { ensure, sum } from '../../platform/collections.js';
import type { Member } from '../membership/member.js';
import type { LinkEstimate, Network } from './network.js';
import { type NodeModel, nodeModelOf } from './node-model.js';

/** Up to this many nodes, each pair is probed too. */
const SMALL_CLUSTER = 8;
const FULL_PACE_NODES = 32;
const PERIOD_MS = { unsure: 400, flowing: 2_000, idle: 60_000 };
/**
 * Bandwidth is probed only where no traffic shows it. That costs far more than a ping, so it is done daily, after the
 * delay has shifted, or to find whether a link that tasks have left has recovered.
 */
const BANDWIDTH_MS = {
  gap: 1_000,
  inOverload: 4_000,
  afterFull: 60_000,
  afterShift: 300_000,
  routine: 86_400_000,
};
/** Limits the fast probing of a link that never settles. */
const MAX_HURRIED_ROUNDS = 8;
const PINGS_WHEN_UNSURE = 3;
/** On a node whose main thread is this busy, a probe may be delayed by up to about this long, and by a few turns. */
const BUSY = { share: 0.5, ms: 50, turns: 4 };
const SHIFT = { factor: 2, ms: 10 };

interface Schedule {
  isRunning: boolean;
  hasFailed: boolean;
  lastAt: number;
  hurried: number;
  bandwidth?: { at: number; delayMs: number };
}

interface End {
  member: Member;
  node: NodeModel;
}

const isBusy = ({ member }: End): boolean => member.mainThreadShare > BUSY.share;
const busyMsOf = (end: End): number =>
  isBusy(end) ? BUSY.ms + BUSY.turns * sum(end.member.tasks, ({ syncMs }) => syncMs) : 0;

export class Prober {
  /** An overload may be curable over a link that was too narrow when it was last used. */
  isOverloaded = false;
  private readonly schedules = new Map<LinkEstimate, Schedule>();
  private readonly rounds = new Set<Promise<void>>();
  private links: LinkEstimate[] = [];
  private isMeasuringBandwidth = false;

  constructor(
    private readonly network: Network,
    private readonly clock: Clock,
    private readonly signal: AbortSignal,
  ) {}

  /** No link is in the middle of a change. */
  get isSteady(): boolean {
    return this.links.every((link) => !this.isUnsure(link));
  }

  /**
   * Starts the probes that are due, and resolves when every delay that is being measured is known.
   * Probes should be `frequent` only while input flows and some task has a choice of nodes.
   */
  async probe(members: readonly Member[], { frequent }: { frequent: boolean }): Promise<void> {
    const pairs = this.pairsAmong(members.map((member) => ({ member, node: nodeModelOf(member, false) })));
    this.links = [...pairs.keys()];
    const slowdown = Math.max(1, members.length / FULL_PACE_NODES);
    for (const [link, [from, to]] of pairs) {
      const schedule = this.scheduleOf(link);
      const usualMs = frequent
        ? Math.max(PERIOD_MS.flowing, from.member.settings.timeoutMs / 3)
        : PERIOD_MS.idle;
      const isUrgent = this.isUnsure(link) && (frequent || members.length <= SMALL_CLUSTER);
      const periodMs = slowdown * (isUrgent ? PERIOD_MS.unsure : usualMs);
      if (schedule.isRunning) continue;
      if (this.clock.monotonic() - schedule.lastAt >= periodMs) {
        const round = this.measureDelay(link, from, to).finally(() => this.rounds.delete(round));
        this.rounds.add(round);
      } else if (frequent && this.needsBandwidth(link, from, to)) {
        void this.measureBandwidth(link, from, slowdown);
      }
    }
    await Promise.all(this.rounds);
  }

  private pairsAmong(ends: End[]): Map<LinkEstimate, [End, End]> {
    const { network } = this;
    const pairs = new Map<LinkEstimate, [End, End]>();
    if (ends.length < 2) return pairs;
    for (const [i, from] of ends.entries()) {
      if (from.member.isOnCall) continue;
      const own = network.estimateOf(from.node, from.node);
      if (!pairs.has(own) || !isBusy(from)) pairs.set(own, [from, from]);
      for (const to of ends.length <= SMALL_CLUSTER ? ends.slice(0, i) : []) {
        // A path that involves a local node is just the two links to the broker, and the cluster file's links.
        if (!from.node.local && !to.node.local) pairs.set(network.estimateOf(from.node, to.node), [from, to]);
      }
    }
    return pairs;
  }

  private scheduleOf(link: LinkEstimate): Schedule {
    return ensure(this.schedules, link, () => ({
      isRunning: false,
      hasFailed: false,
      lastAt: -Infinity,
      hurried: 0,
    }));
  }

  private isUnsure(link: LinkEstimate): boolean {
    const { hurried, hasFailed } = this.scheduleOf(link);
    return !link.isSteady && !hasFailed && hurried < MAX_HURRIED_ROUNDS;
  }

  private async measureDelay(link: LinkEstimate, from: End, to: End): Promise<void> {
    const schedule = this.scheduleOf(link);
    const pings = link.isSteady ? 1 : PINGS_WHEN_UNSURE;
    schedule.isRunning = true;
    const wasCongested = this.isCongested(from, to);
    const order = { peer: to.member.peer!, pings };
    const delayMs =
      (await from.member.session?.connection.call('measureDelay', order).catch(() => null)) ?? null;
    schedule.isRunning = false;
    schedule.lastAt = this.clock.monotonic();
    schedule.hasFailed = delayMs === null;
    if (delayMs === null) return;
    const known = link.delays.min;
    link.queuedMs = Math.max(0, delayMs - known);
    const isDueToLoad = link.queuedMs < Math.max(busyMsOf(from), busyMsOf(to));
    const isDueToTraffic = wasCongested || this.isCongested(from, to);
    link.delays.add(isDueToLoad || isDueToTraffic ? Math.min(known, delayMs) : delayMs);
    schedule.hurried = link.isSteady ? 0 : schedule.hurried + 1;
  }

  private isCongested(...ends: End[]): boolean {
    return ends.some(({ node }) => this.network.isCongested(node));
  }

  /** Uplinks are measured one at a time, and only if unknown. The cluster file gives the links between local nodes. */
  private needsBandwidth(link: LinkEstimate, from: End, to: End): boolean {
    const isKnown =
      from !== to || link.isLearnt || (!link.wasFull && (from.node.local || !!from.node.uplinkMbps));
    if (isKnown || this.isMeasuringBandwidth || !link.isSteady || this.isCongested(from)) return false;
    const last = this.scheduleOf(link).bandwidth;
    if (!last) return true;
    const [near, far] = [last.delayMs, link.delays.min].sort((a, b) => a - b) as [number, number];
    const hasShifted = far > near * SHIFT.factor && far > near + SHIFT.ms;
    const occasion = link.wasFull
      ? this.isOverloaded
        ? 'inOverload'
        : 'afterFull'
      : hasShifted
        ? 'afterShift'
        : 'routine';
    return this.clock.monotonic() - last.at > BANDWIDTH_MS[occasion];
  }

  private async measureBandwidth(link: LinkEstimate, from: End, slowdown: number): Promise<void> {
    const schedule = this.scheduleOf(link);
    this.isMeasuringBandwidth = true;
    schedule.bandwidth = { at: this.clock.monotonic(), delayMs: link.delays.min };
    const mbps = await from.member.session?.connection
      .call('measureBandwidth', from.member.peer!)
      .catch(() => null);
    const known = link.mbps ?? Infinity;
    if (!link.isLearnt) link.mbps = mbps ?? known;
    if (link.mbps! > SHIFT.factor * known) link.wasFull = false;
    await pause(this.clock, slowdown * BANDWIDTH_MS.gap, this.signal);
    this.isMeasuringBandwidth = false;
  }
}
