import type { Worker } from '../checkpoint/plan.js';
import { Regions } from '../checkpoint/regions.js';
import type { CheckpointStore } from '../stores/checkpoints/store.js';
import { type Region, taskIdsOf, unitsOf } from '../api/execution-graph.js';
import type { StoredLetter } from '../api/letter.js';
import { Deployments } from './deployments.js';
import type { Installation, Uplink } from './installation.js';

/** The regions that lie wholly on this node. It drives and checkpoints them itself, so they need no uplink. */
export class Standalone {
  readonly regions: Regions;
  readonly deployments: Deployments;

  constructor(
    private readonly site: Installation,
    store: CheckpointStore,
    regions: readonly Region[],
    uplink: Uplink,
  ) {
    const { topology, clock, platform, node, endpoint, startedAt } = site;
    this.regions = new Regions({
      topology,
      clock,
      startedAt,
      store,
      random: platform.random,
      notice: (notice) => uplink.notice(notice),
      onStateChange: () => uplink.reportSoon(),
      onLetters: () => site.outbox.forward(),
      onFault: (message) => uplink.fault(message),
      onStoreLost: (error) => uplink.fault(error.message),
    });
    this.deployments = new Deployments(site, {
      reports: this.regions.reports,
      tables: store.tables,
      holdsLease: () => true,
    });
    const worker: Worker = Object.assign(this.deployments, { node, peer: endpoint.self, lost: false });
    const seatsOf = (region: Region) =>
      new Map(
        unitsOf(region)
          .flatMap(taskIdsOf)
          .map((id) => [id, { worker }]),
      );
    this.regions.want(regions.map((region) => ({ region, locations: seatsOf(region) })));
  }

  /** Gives how many of the coordinator's letters have left its list. */
  async replay(region: string, letters: StoredLetter[]): Promise<number> {
    const { outbox } = this.site;
    const choose = (): Promise<StoredLetter[]> => outbox.stillListed(letters);
    const count = await this.regions.redeliver(region, { choose, recordAs: 'replayed' });
    await outbox.reportReplays();
    return count;
  }

  stop(drainMs: number): Promise<void> {
    return this.regions.stop(drainMs);
  }
}
