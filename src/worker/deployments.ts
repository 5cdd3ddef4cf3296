import { FreshetError } from '../platform/errors.js';
import type {
  BarrierOrder,
  CommitOrder,
  DeployOrder,
  EpochRef,
  RegionOrders,
  TaskRef,
} from '../protocol/regions.js';
import type { Letter } from '../api/letter.js';
import { Deployment, type Driver } from './deployment.js';
import type { Installation } from './installation.js';

/** Carries out one driver's orders. A region has one epoch here at most, and orders for any other are ignored. */
export class Deployments implements RegionOrders {
  private readonly byRegion = new Map<string, Deployment>();

  constructor(
    private readonly site: Installation,
    private readonly driver: Driver,
  ) {}

  [Symbol.iterator](): Iterator<Deployment> {
    return this.byRegion.values();
  }

  async deploy(order: DeployOrder): Promise<void> {
    this.byRegion.get(order.region)?.stop();
    const deployment = new Deployment(this.site, this.driver, order);
    this.byRegion.set(order.region, deployment);
    await deployment.build(order);
  }

  start(epoch: EpochRef): void {
    this.find(epoch)?.start();
  }

  barrier(order: BarrierOrder): void {
    this.find(order)?.barrier(order);
  }

  commit(order: CommitOrder): void {
    this.find(order)?.commit(order);
  }

  proceed(order: TaskRef): void {
    this.find(order)?.letters.get(order.task)?.proceed();
  }

  async redeliver(order: TaskRef & { letters: Letter[] }): Promise<void> {
    const letters = this.find(order)?.letters.get(order.task);
    if (!letters) throw new FreshetError(`task ${order.task} has stopped`);
    await letters.redeliver(order.letters);
  }

  stop(epoch: EpochRef): void {
    const deployment = this.find(epoch);
    deployment?.stop();
    if (deployment) this.byRegion.delete(epoch.region);
  }

  stopAll(): void {
    for (const deployment of this) deployment.stop();
    this.byRegion.clear();
  }

  private find({ region, tag }: EpochRef): Deployment | undefined {
    const deployment = this.byRegion.get(region);
    return deployment?.tag === tag ? deployment : undefined;
  }
}
