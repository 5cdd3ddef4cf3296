import { Serial } from '../platform/async.js';
import { ensure } from '../platform/collections.js';
import { FreshetError } from '../platform/errors.js';
import type { EpochRef, RegionReports } from '../protocol/regions.js';
import type { RegionStatus } from '../protocol/status.js';
import type { Region } from '../api/execution-graph.js';
import type { CheckpointCoordinator } from './checkpoint-coordinator.js';
import { RegionDriver } from './driver.js';
import type { RegionHost } from './host.js';
import type { RegionPlan } from './plan.js';
import type { Redelivery } from './redelivery.js';

/** The regions that one process drives from one checkpoint store. */
export class Regions {
  private readonly drivers = new Map<string, RegionDriver>();
  private readonly searchLock = new Serial();

  constructor(private readonly host: RegionHost) {}

  /** Handles the nodes' reports about their tasks. A report from an earlier epoch is ignored. */
  readonly reports: RegionReports = {
    changed: (report) => this.coordinatorOf(report)?.onChange(),
    lettersFull: (report) => this.coordinatorOf(report)?.onLettersFull(report),
    snapshot: (report) => this.coordinatorOf(report)?.onSnapshot(report),
    failed: (report) => this.coordinatorOf(report)?.fail(new FreshetError(report.message)),
  };

  /** Runs exactly these plans. A region with no plan waits. */
  want(plans: readonly RegionPlan[]): void {
    const byId = new Map(plans.map((plan) => [plan.region.id, plan]));
    for (const id of byId.keys())
      ensure(this.drivers, id, () => new RegionDriver(this.host, id, this.searchLock));
    for (const [id, driver] of this.drivers) driver.want(byId.get(id));
  }

  get planned(): Region[] {
    return [...this.drivers.values()].flatMap(({ plan }) => plan?.region ?? []);
  }

  async redeliver(region: string, redelivery: Redelivery): Promise<number> {
    const driver = this.drivers.get(region);
    if (!driver) throw new FreshetError(`region ${region} has moved`);
    return driver.redeliver(redelivery);
  }

  onWorkerLost(): void {
    for (const { coordinator } of this.drivers.values()) coordinator?.checkWorkers();
  }

  onCrash(node: string): void {
    for (const driver of this.drivers.values()) driver.onCrash(node);
  }

  /** Whether the region is running on the plan that is wanted. */
  isSettled(id: string): boolean {
    const driver = this.drivers.get(id);
    return driver?.state === 'running' && !driver.coordinator?.finishing;
  }

  isActive(id: string): boolean {
    return this.drivers.get(id)?.coordinator !== undefined;
  }

  status(): Omit<RegionStatus, 'host'>[] {
    return [...this.drivers.values()].map(({ id, state, coordinator }) => {
      const { epoch = 0, checkpoint = 0, storeError } = coordinator ?? {};
      return { id, state, epoch, checkpoint, ...(storeError && { storeError }) };
    });
  }

  /** With time to drain, a region stops after those that fill its buffers, so that their last tuples come out. */
  async stop(drainMs: number): Promise<void> {
    const stopping = new Map<RegionDriver, Promise<void>>();
    const feeds = (from: RegionDriver, to: RegionDriver): boolean =>
      !!from.plan?.region.body.some(({ id }) => to.plan?.region.heads.some((head) => head.id === id));
    const stop = (driver: RegionDriver): Promise<void> =>
      ensure(stopping, driver, () => {
        const before = drainMs > 0 ? [...this.drivers.values()].filter((other) => feeds(other, driver)) : [];
        return Promise.all(before.map(stop)).then(() => driver.stop(drainMs));
      });
    await Promise.all([...this.drivers.values()].map(stop));
  }

  private coordinatorOf({ region, tag }: EpochRef): CheckpointCoordinator | undefined {
    const coordinator = this.drivers.get(region)?.coordinator;
    return coordinator?.ref.tag === tag ? coordinator : undefined;
  }
}
