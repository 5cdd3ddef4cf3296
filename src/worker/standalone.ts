import type { RegionPlan, Worker } from '../checkpoint/plan.js';
import { Regions } from '../checkpoint/regions.js';
import type { CheckpointStore } from '../stores/checkpoints/store.js';
import { type Parallelism, type Region, scaleRegion, taskIdsOf, unitsOf } from '../api/execution-graph.js';
import { checkpointMsOf } from '../api/graph.js';
import type { StoredLetter } from '../api/letter.js';
import type { WorkerContext } from './context.js';
import type { LetterOutbox } from './dead-letters/outbox.js';
import type { LoadedJob } from './loaded-job.js';
import { regionOrders, RegionTasks } from './region-tasks.js';

/** Drives and checkpoints the regions that lie wholly on this node, so that they need no coordinator. */
export class StandaloneDriver {
  readonly regions: Regions;
  readonly running = new Map<string, RegionTasks>();
  private readonly worker: Worker;

  constructor(
    context: WorkerContext,
    version: LoadedJob,
    store: CheckpointStore,
    private readonly outbox: LetterOutbox,
    private readonly assigned: readonly Region[],
  ) {
    const { clock, platform, node, endpoint, coordinator } = context;
    this.regions = new Regions({
      topology: version.topology,
      checkpointMs: checkpointMsOf(version.topology, 'standalone'),
      clock,
      startedAt: version.startedAt,
      store,
      random: platform.random,
      isBystander: !!platform.lastCrash && platform.lastCrash.job !== context.jobName,
      notice: coordinator.notice,
      onStateChange: coordinator.reportSoon,
      onLetters: () => outbox.forward(),
      onFault: coordinator.fault,
      onStoreLost: (error) => coordinator.fault(error.message),
    });
    const driver = { reports: this.regions.reports, tables: store.tables, holdsLease: () => true };
    const orders = regionOrders(this.running, (epoch) => new RegionTasks(context, version, driver, epoch));
    this.worker = { ...orders, node, peer: endpoint.self, lost: false };
    this.rescale(new Map());
  }

  rescale(parallelism: Parallelism): void {
    const { worker } = this;
    const planFor = (region: Region): RegionPlan => {
      const tasks = unitsOf(region).flatMap(taskIdsOf);
      return { region, locations: new Map(tasks.map((id) => [id, { worker }])) };
    };
    this.regions.want(this.assigned.map((region) => planFor(scaleRegion(region, parallelism))));
  }

  /** Replays dead letters that the coordinator lists, and gives how many have left its list. */
  async replay(region: string, letters: StoredLetter[]): Promise<number> {
    const choose = (): Promise<StoredLetter[]> => this.outbox.stillListed(letters);
    const count = await this.regions.redeliver(region, { choose, recordAs: 'replayed' });
    await this.outbox.reportReplays();
    return count;
  }
}
