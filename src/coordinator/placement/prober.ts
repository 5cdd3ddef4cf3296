// Has nodes measure their links. Past a small cluster, the probes a second stay the same however many nodes join.
import { type Clock, pause } from '../../platform/clock.js';
import type { Member } from '../member.js';
import type { Gauge, Network } from './network.js';
import { type Site, siteOf } from './site.js';

/** Up to this many nodes, each pair is probed too. */
const SMALL_CLUSTER = 8;
const FULL_PACE_NODES = 32;
const PERIOD_MS = { unsure: 400, flowing: 2_000, idle: 60_000 };
/** Bandwidth costs far more to measure, so it is done daily, or after the delay has shifted. */
const BANDWIDTH_MS = { gap: 1_000, afterShift: 300_000, routine: 86_400_000 };
/** A link that never settles is not probed in a hurry for ever. */
const MAX_HURRIED_ROUNDS = 8;
const PINGS_WHEN_UNSURE = 3;
/** A probe waits its turn on a node whose main thread is this busy, for up to about this long. */
const BUSY = { share: 0.5, ms: 50 };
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
  site: Site;
}

const isBusy = ({ member }: End): boolean =>
  [...(member.work?.activity.values() ?? [])].reduce((ms, task) => ms + task.syncMs * task.inputRate, 0) >
  1_000 * BUSY.share;

export class Prober {
  private readonly schedules = new Map<Gauge, Schedule>();
  private readonly rounds = new Set<Promise<void>>();
  private gauges: Gauge[] = [];
  private isMeasuringBandwidth = false;

  constructor(
    private readonly network: Network,
    private readonly clock: Clock,
    private readonly signal: AbortSignal,
  ) {}

  /** No link is in the middle of a change. */
  get isSteady(): boolean {
    return this.gauges.every((gauge) => !this.isUnsure(gauge));
  }

  /**
   * Starts the probes that are due, and resolves when every delay that is being measured is known.
   * They are frequent only while they `matter`: input flows, and some task has a choice of nodes.
   */
  async probe(members: readonly Member[], { matter }: { matter: boolean }): Promise<void> {
    const pairs = this.pairsAmong(members.map((member) => ({ member, site: siteOf(member, false) })));
    this.gauges = [...pairs.keys()];
    const slowing = Math.max(1, members.length / FULL_PACE_NODES);
    for (const [gauge, [from, to]] of pairs) {
      const schedule = this.scheduleOf(gauge);
      const usualMs = matter
        ? Math.max(PERIOD_MS.flowing, from.member.settings.timeoutMs / 3)
        : PERIOD_MS.idle;
      const isUrgent = this.isUnsure(gauge) && (matter || members.length <= SMALL_CLUSTER);
      const periodMs = slowing * (isUrgent ? PERIOD_MS.unsure : usualMs);
      if (schedule.isRunning) continue;
      if (this.clock.monotonic() - schedule.lastAt >= periodMs) {
        const round = this.measureDelay(gauge, from, to).finally(() => this.rounds.delete(round));
        this.rounds.add(round);
      } else if (matter && this.needsBandwidth(gauge, from, to)) {
        void this.measureBandwidth(gauge, from, slowing);
      }
    }
    await Promise.all(this.rounds);
  }

  /** Something has changed that the usual pace would be slow to find. */
  hurry(): void {
    for (const schedule of this.schedules.values())
      Object.assign(schedule, { lastAt: -Infinity, hurried: 0 });
  }

  private pairsAmong(ends: End[]): Map<Gauge, [End, End]> {
    const { network } = this;
    const pairs = new Map<Gauge, [End, End]>();
    if (ends.length < 2) return pairs;
    for (const [i, from] of ends.entries()) {
      const own = network.gauge(from.site, from.site);
      if (!pairs.has(own) || !isBusy(from)) pairs.set(own, [from, from]);
      for (const to of ends.length <= SMALL_CLUSTER ? ends.slice(0, i) : []) {
        // The way between a local node and any other is no more than their two legs, unless it is shaped.
        const isTelling = from.site.local === to.site.local && (!from.site.local || network.isShaped);
        if (isTelling) pairs.set(network.gauge(from.site, to.site), [from, to]);
      }
    }
    return pairs;
  }

  private scheduleOf(gauge: Gauge): Schedule {
    if (!this.schedules.has(gauge))
      this.schedules.set(gauge, { isRunning: false, hasFailed: false, lastAt: -Infinity, hurried: 0 });
    return this.schedules.get(gauge)!;
  }

  private isUnsure(gauge: Gauge): boolean {
    const { hurried, hasFailed } = this.scheduleOf(gauge);
    return !gauge.isSteady && !hasFailed && hurried < MAX_HURRIED_ROUNDS;
  }

  private async measureDelay(gauge: Gauge, from: End, to: End): Promise<void> {
    const schedule = this.scheduleOf(gauge);
    const pings = gauge.isSteady ? 1 : PINGS_WHEN_UNSURE;
    schedule.isRunning = true;
    const order = { peer: to.member.peer!, pings };
    const delayMs =
      (await from.member.session?.connection.call('measureDelay', order).catch(() => null)) ?? null;
    schedule.isRunning = false;
    schedule.lastAt = this.clock.monotonic();
    schedule.hasFailed = delayMs === null;
    if (delayMs === null) return;
    const known = gauge.delays.least;
    const isOwnDoing = delayMs > known && delayMs < known + BUSY.ms && (isBusy(from) || isBusy(to));
    gauge.delays.add(isOwnDoing ? known : delayMs);
    schedule.hurried = gauge.isSteady ? 0 : schedule.hurried + 1;
  }

  /** One uplink at a time, and only where it is not known: between local nodes, the cluster file says it. */
  private needsBandwidth(gauge: Gauge, from: End, to: End): boolean {
    const isKnown = from !== to || from.site.local || !!from.site.uplinkMbps;
    if (isKnown || this.isMeasuringBandwidth || !gauge.isSteady) return false;
    const last = this.scheduleOf(gauge).bandwidth;
    if (!last) return true;
    const [near, far] = [last.delayMs, gauge.delays.least].sort((a, b) => a - b) as [number, number];
    const hasShifted = far > near * SHIFT.factor && far > near + SHIFT.ms;
    return this.clock.monotonic() - last.at > (hasShifted ? BANDWIDTH_MS.afterShift : BANDWIDTH_MS.routine);
  }

  private async measureBandwidth(gauge: Gauge, from: End, slowing: number): Promise<void> {
    const schedule = this.scheduleOf(gauge);
    this.isMeasuringBandwidth = true;
    schedule.bandwidth = { at: this.clock.monotonic(), delayMs: gauge.delays.least };
    const mbps = await from.member.session?.connection
      .call('measureBandwidth', from.member.peer!)
      .catch(() => null);
    gauge.mbps = mbps ?? gauge.mbps ?? Infinity;
    await pause(this.clock, slowing * BANDWIDTH_MS.gap, this.signal);
    this.isMeasuringBandwidth = false;
  }
}
