import type {
  Placement,
  PlacementRequest,
  Placer,
  PlacerHost,
} from '../../src/coordinator/placement/placer.js';
import { taskIdsOf } from '../../src/api/execution-graph.js';
import type { Dice } from '../world/dice.js';

/** Puts tasks anywhere that they may be, so that every edge is sometimes a link. */
export class RandomPlacer implements Placer {
  private locations: Placement['locations'] = new Map();

  constructor(
    private readonly host: PlacerHost,
    private readonly dice: Dice,
  ) {}

  shuffle(): void {
    this.locations = new Map();
    this.host.replan();
  }

  async place({ units, allowed }: PlacementRequest): Promise<Placement> {
    const locations: Placement['locations'] = new Map();
    for (const unit of units) {
      const nodes = allowed.get(unit.id)!.map(({ id }) => id);
      for (const task of taskIdsOf(unit)) {
        const previous = this.locations.get(task);
        locations.set(
          task,
          previous && nodes.includes(previous.node) ? previous : { node: this.dice.pick(nodes) },
        );
      }
    }
    this.locations = locations;
    await new Promise<void>((resolve) => this.host.clock.after(this.dice.between(0, 20), resolve));
    return { locations, plan: { algorithm: 'random', cost: 0, iterations: 0 }, predicted: new Map() };
  }

  close(): void {}
}
