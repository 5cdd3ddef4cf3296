// Keeps the measurements of a running cluster up to date, and turns them into a workflow to plan.
import { type Clock, pause } from '../../platform/clock.js';
import type { Topology } from '../../api/graph.js';
import type { LinkSpec } from '../../transport/links.js';
import type { Member } from '../member.js';
import { CostModel } from './cost-model.js';
import { Network } from './network.js';
import type { PlacementRequest } from './placer.js';
import { Prober } from './prober.js';
import { type Site, siteOf } from './site.js';

/** How long a first plan waits for measurements. What comes later is a reason to plan again. */
const PATIENCE_MS = 900;
/** A node is crowded once it has said this often in a row that no selection fits, and for a while after. */
const CROWDED = { reports: 5, ms: 300_000 };
/** Code is slow until it has been compiled, so costs are not acted on until input has flowed for this many reports. */
const WARM_UP_REPORTS = 15;

const isFlowing = (nodes: readonly Member[]): boolean =>
  nodes.some(({ work }) => [...(work?.activity.values() ?? [])].some(({ inputRate }) => inputRate > 0));

export class Survey {
  readonly costs: CostModel;
  readonly network: Network;
  private readonly life = new AbortController();
  private readonly prober: Prober;
  /** By device type. */
  private readonly profiles = new Map<string, Promise<void>>();
  private readonly overloads = new Map<string, { reports: number; crowdedUntil: number }>();
  private flowingReports = 0;

  constructor(
    topology: Topology,
    private readonly clock: Clock,
    { links, expectedRate }: { links?: readonly LinkSpec[]; expectedRate?: number },
  ) {
    this.costs = new CostModel(topology, expectedRate);
    this.network = new Network(links);
    this.prober = new Prober(this.network, clock, this.life.signal);
  }

  get isSteady(): boolean {
    return this.prober.isSteady;
  }

  get isWarm(): boolean {
    return this.flowingReports >= WARM_UP_REPORTS;
  }

  /** Asks one node of each type of device for its profiles, and another if that one is lost first. */
  askForProfiles({ hello, session }: Member): Promise<void> | undefined {
    if (!hello || !session) return undefined;
    const { deviceType } = hello;
    if (!this.profiles.has(deviceType)) {
      const answer = session.connection.call('costs', null).then(
        (costs) => this.costs.addProfile(deviceType, costs),
        () => void (session.lost && this.profiles.delete(deviceType)),
      );
      this.profiles.set(deviceType, answer);
    }
    return this.profiles.get(deviceType);
  }

  async prepare(nodes: readonly Member[]): Promise<void> {
    const profiles = nodes.flatMap((member) => this.askForProfiles(member) ?? []);
    const measured = Promise.all([...profiles, this.prober.probe(nodes, { matter: false })]);
    await Promise.race([measured, pause(this.clock, PATIENCE_MS, this.life.signal)]);
  }

  probe({ nodes, allowed }: PlacementRequest): void {
    const hasChoice = [...allowed.values()].some(({ length }) => length > 1);
    void this.prober.probe(nodes, { matter: hasChoice && isFlowing(nodes) });
  }

  /** Takes in the latest reports, and gives a node that has just become crowded. Call it about once a second. */
  observe(nodes: readonly Member[]): string | undefined {
    this.costs.observe(nodes);
    if (isFlowing(nodes)) this.flowingReports++;
    let crowded: string | undefined;
    for (const { id, report } of nodes) {
      const overload = this.overloads.get(id) ?? { reports: 0, crowdedUntil: -Infinity };
      this.overloads.set(id, overload);
      overload.reports = report?.overloaded ? overload.reports + 1 : 0;
      if (overload.reports >= CROWDED.reports) overload.crowdedUntil = this.clock.monotonic() + CROWDED.ms;
      if (overload.reports === CROWDED.reports) crowded = id;
    }
    return crowded;
  }

  declare(links: readonly LinkSpec[]): void {
    this.network.declare(links);
    this.prober.hurry();
  }

  sitesOf({ nodes }: PlacementRequest): Map<Member, Site> {
    const now = this.clock.monotonic();
    const isCrowded = ({ id }: Member): boolean => now < (this.overloads.get(id)?.crowdedUntil ?? -Infinity);
    return new Map(nodes.map((member) => [member, siteOf(member, isCrowded(member))]));
  }

  close(): void {
    this.life.abort();
  }
}
