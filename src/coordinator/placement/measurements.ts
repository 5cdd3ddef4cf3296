// Keeps what placement knows of a running cluster up to date: step costs, links, and which nodes are saturated.
import { type Clock, pause } from '../../platform/clock.js';
import { ensure } from '../../platform/collections.js';
import type { Graph } from '../../api/graph.js';
import type { LinkSpec } from '../../transport/links.js';
import type { Member } from '../membership/member.js';
import { CostModel } from './cost-model.js';
import { Network, type Traffic } from './network.js';
import type { PlacementRequest } from './placer.js';
import { Prober } from './prober.js';
import { type NodeModel, nodeModelOf } from './node-model.js';

/** How long the first plan waits for measurements. Those that come later can trigger a new plan. */
const FIRST_PLAN_WAIT_MS = 900;
/** A node is saturated after this many reports in a row that no selection fits, and stays so for `ms`. */
const SATURATED = { reports: 5, ms: 300_000 };
/** Code is slow until it has been compiled, so costs are not acted on until input has flowed for this many reports. */
const WARM_UP_REPORTS = 15;

const isFlowing = (nodes: readonly Member[]): boolean =>
  nodes.some(({ tasks }) => tasks.some(({ inputRate }) => inputRate > 0));

function trafficAmong(members: readonly Member[]): Traffic[] {
  const nodes = new Map(members.map((member) => [member.peer?.address, nodeModelOf(member, false)]));
  return members.flatMap(({ peer, report }) =>
    (report?.links ?? []).flatMap(([address, estimate]) => {
      const to = nodes.get(address);
      return to ? { ...estimate, from: nodes.get(peer?.address)!, to } : [];
    }),
  );
}

export class Measurements {
  readonly costs: CostModel;
  readonly network: Network;
  private readonly lifetime = new AbortController();
  private readonly prober: Prober;
  /** By device type. */
  private readonly profiles = new Map<string, Promise<void>>();
  private readonly overloads = new Map<string, { reports: number; saturatedUntil: number }>();
  private flowingReports = 0;

  constructor(
    topology: Graph,
    private readonly clock: Clock,
    { links, expectedRate }: { links?: readonly LinkSpec[]; expectedRate?: number },
  ) {
    this.costs = new CostModel(topology, expectedRate);
    this.network = new Network(links);
    this.prober = new Prober(this.network, clock, this.lifetime.signal);
  }

  get isSteady(): boolean {
    return this.prober.isSteady;
  }

  get isWarm(): boolean {
    return this.flowingReports >= WARM_UP_REPORTS;
  }

  /** Asks one node of each device type for its profiles, and another node if the first is lost before it answers. */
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
    const measured = Promise.all([...profiles, this.prober.probe(nodes, { frequent: false })]);
    await Promise.race([measured, pause(this.clock, FIRST_PLAN_WAIT_MS, this.lifetime.signal)]);
  }

  probe({ nodes, allowed }: PlacementRequest, isOverloaded: boolean): void {
    this.prober.isOverloaded = isOverloaded;
    const hasChoice = [...allowed.values()].some(({ length }) => length > 1);
    void this.prober.probe(nodes, { frequent: hasChoice && isFlowing(nodes) });
  }

  /** Reads the latest reports, and returns a node that has just become saturated. Call this about once a second. */
  observe(nodes: readonly Member[]): string | undefined {
    this.costs.observe(nodes);
    this.network.learn(trafficAmong(nodes));
    if (isFlowing(nodes)) this.flowingReports++;
    let saturated: string | undefined;
    for (const { id, report } of nodes) {
      const overload = ensure(this.overloads, id, () => ({ reports: 0, saturatedUntil: -Infinity }));
      overload.reports = report?.overloaded ? overload.reports + 1 : 0;
      if (overload.reports >= SATURATED.reports)
        overload.saturatedUntil = this.clock.monotonic() + SATURATED.ms;
      if (overload.reports === SATURATED.reports) saturated = id;
    }
    return saturated;
  }

  declare(links: readonly LinkSpec[]): void {
    this.network.declare(links);
  }

  modelsOf({ nodes }: PlacementRequest): Map<Member, NodeModel> {
    const now = this.clock.monotonic();
    const isSaturated = ({ id }: Member): boolean =>
      now < (this.overloads.get(id)?.saturatedUntil ?? -Infinity);
    return new Map(nodes.map((member) => [member, nodeModelOf(member, isSaturated(member))]));
  }

  close(): void {
    this.lifetime.abort();
  }
}
