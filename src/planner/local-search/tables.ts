import type { Model, Vertex } from '../model.js';
import { offsets } from './offsets.js';

/**
 * The model in flat typed arrays, for a loop that runs millions of times a second. Configurations are
 * numbered across all operators. The items of `x` in a list run from `listAt[x]` up to `listAt[x + 1]`.
 */
export class Tables {
  readonly deviceCount: number;
  readonly resourceCount: number;

  /** By operator. */
  readonly configsAt: Int32Array;
  readonly devices: Int32Array;
  readonly costs: Float64Array;
  readonly sizes: Int32Array;
  /** At `config * resourceCount + resource`. */
  readonly loads: Float64Array;
  /** At `operator * deviceCount + device`: the first of its configurations there, and how many there are. */
  readonly firstConfig: Int32Array;
  readonly configCounts: Uint8Array;

  /** By operator: its edges, and the operator at the other end of each. Inputs end at `outputsAt`. */
  readonly edgesAt: Int32Array;
  readonly outputsAt: Int32Array;
  readonly arcs: Int32Array;
  readonly neighbours: Int32Array;

  /** By device: those that are one link away. */
  readonly adjacentAt: Int32Array;
  readonly adjacent: Int32Array;

  constructor({ operators, devices, resources, network }: Model) {
    this.deviceCount = devices.length;
    this.resourceCount = resources.length;
    this.configsAt = offsets(operators.map(({ configs }) => configs.length));
    const configCount = this.configsAt[operators.length]!;
    this.devices = new Int32Array(configCount);
    this.costs = new Float64Array(configCount);
    this.sizes = new Int32Array(configCount);
    this.loads = new Float64Array(configCount * resources.length);
    this.firstConfig = new Int32Array(operators.length * devices.length);
    this.configCounts = new Uint8Array(operators.length * devices.length);
    for (const operator of operators) this.addConfigs(operator);

    const edges = operators.map(({ inputs, outputs }) => [...inputs, ...outputs]);
    this.edgesAt = offsets(edges.map(({ length }) => length));
    this.outputsAt = Int32Array.from(operators, ({ index, inputs }) => this.edgesAt[index]! + inputs.length);
    this.arcs = Int32Array.from(edges.flat(), ({ index }) => index);
    this.neighbours = Int32Array.from(
      edges.flatMap((arcs, o) => arcs.map(({ from, to }) => (from.index === o ? to : from).index)),
    );

    this.adjacentAt = offsets(network.linksAt.map(({ length }) => length));
    this.adjacent = Int32Array.from(
      network.linksAt.flatMap((links, device) => links.map((link) => network.across(link, device))),
    );
  }

  private addConfigs({ index, configs }: Vertex): void {
    const { devices, costs, sizes, loads, firstConfig, configCounts, resourceCount } = this;
    const row = index * this.deviceCount;
    for (let c = 0, at = this.configsAt[index]!; c < configs.length; c++, at++) {
      const { device, cost, size, load } = configs[c]!;
      devices[at] = device;
      costs[at] = cost;
      sizes[at] = size;
      for (let r = 0; r < resourceCount; r++) loads[at * resourceCount + r] = load[r]!;
      if (configCounts[row + device]!++ === 0) firstConfig[row + device] = at;
    }
  }
}
