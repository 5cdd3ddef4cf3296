import type { Notice } from '../protocol/membership.js';
import { stateIdOf } from '../checkpoint/assembly.js';
import type { Topology } from '../api/graph.js';
import { hasLog, readerOf, type Region } from '../api/execution-graph.js';
import { stepNameOfPart } from '../api/renames.js';
import type { Allotment } from './allotment.js';
import type { CheckpointOwnership } from './checkpoint-ownership.js';
import type { Member } from './member.js';

interface HandOversHost {
  readonly topology: Topology;
  readonly members: ReadonlyMap<string, Member>;
  readonly custody: CheckpointOwnership;
  readonly discard: readonly string[];
  notice(notice: Notice): void;
}

/** Holds a region back until the nodes that had parts of it have handed their state over. */
export class HandOvers {
  private readonly announced = new Set<string>();

  constructor(private readonly host: HandOversHost) {}

  /** The regions that can start on `driver`, or without one on the coordinator. */
  ready(regions: readonly Region[], driver?: Member): Region[] {
    return regions.filter((region) => this.awaitedBy(region, driver).length === 0);
  }

  /** For state on a node that is away: gives it up if the user has said so, and otherwise says what is waited for. */
  async review({ driven, standalone }: Allotment): Promise<void> {
    const { custody, members, discard } = this.host;
    const awaited = [
      ...driven.flatMap((region) => this.awaitedBy(region)),
      ...[...standalone].flatMap(([region, driver]) => this.awaitedBy(region, driver)),
    ];
    for (const part of awaited) {
      const [node, step] = [custody.holderOf(part), stepNameOfPart(part)];
      if (!node || members.get(node)?.session || this.isGoingBack(part, node)) continue;
      if (discard.includes(step)) {
        await custody.forfeit([part]);
        this.warnOnce(`"${step}" goes on without its state on node ${node}, which is discarded`);
      } else {
        this.warnOnce(
          `"${step}" waits for node ${node}, which has its state; to go on without that, run with --discard ${step}`,
        );
      }
    }
  }

  /** A node's own copy of an `onEach` step runs nowhere else, so nothing is gained by giving it up. */
  private isGoingBack(part: string, node: string): boolean {
    return part.endsWith(`@${node}`);
  }

  /** A step with neither state nor a log has nothing to wait for. */
  private awaitedBy({ heads, body }: Region, driver?: Member): string[] {
    const { topology, custody } = this.host;
    return [
      ...heads.map(({ id }) => readerOf(id)),
      ...body.filter((unit) => hasLog(unit) || stateIdOf(topology, unit)).map(({ id }) => id),
    ].filter((part) => ![undefined, driver?.id].includes(custody.holderOf(part)));
  }

  private warnOnce(message: string): void {
    if (!this.announced.has(message)) this.host.notice({ kind: 'warning', message });
    this.announced.add(message);
  }
}
