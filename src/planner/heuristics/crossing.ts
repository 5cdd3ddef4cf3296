import type { Draft } from '../draft.js';
import type { Arc, Model, Vertex } from '../model.js';
import { tableFor } from './heuristic.js';

/** The step that both link-aware heuristics repeat: carrying a table of costs over one edge. */
export class Crossing {
  private readonly byDevice: Float64Array;
  private readonly elsewhere: Float64Array;
  private readonly results: Float64Array[];

  constructor({ devices, operators }: Model) {
    this.byDevice = new Float64Array(devices.length);
    this.elsewhere = new Float64Array(devices.length);
    this.results = tableFor(operators);
  }

  /**
   * Given a value for each configuration of `far`, one end of `arc`, returns for each configuration of
   * the other end the least value plus delay. The two share a device only where both fit on it.
   * The result is valid until the next call.
   */
  carry(draft: Draft, arc: Arc, far: Vertex, values: Float64Array): Float64Array {
    const near = far === arc.to ? arc.from : arc.to;
    const result = this.results[near.index]!;
    if (draft.isPlaced(far)) fromPlaced(draft, arc, far, near, values, result);
    else if (draft.isPlaced(near)) toPlaced(draft, arc, far, near, values, result);
    else this.betweenUnplaced(draft, arc, far, near, values, result);
    return result;
  }

  private betweenUnplaced(
    draft: Draft,
    arc: Arc,
    far: Vertex,
    near: Vertex,
    values: Float64Array,
    result: Float64Array,
  ): void {
    const { byDevice, elsewhere } = this;
    byDevice.fill(Infinity);
    for (let f = 0; f < values.length; f++) {
      const { device } = far.configs[f]!;
      if (values[f]! < byDevice[device]!) byDevice[device] = values[f]!;
    }
    arc.routes.bestElsewhere(byDevice, elsewhere);
    for (let c = 0; c < result.length; c++) {
      const config = near.configs[c]!;
      let best = elsewhere[config.device]! + arc.hopCost;
      if (byDevice[config.device]! < best) {
        for (let f = far.firstOn[config.device]!; f < values.length; f++) {
          if (far.configs[f]!.device !== config.device) break;
          if (values[f]! < best && draft.fits(config, far.configs[f])) best = values[f]!;
        }
      }
      result[c] = best;
    }
  }
}

function fromPlaced(
  draft: Draft,
  arc: Arc,
  far: Vertex,
  near: Vertex,
  values: Float64Array,
  result: Float64Array,
): void {
  const home = draft.deviceOf(far);
  const times = arc.routes.from(home);
  const value = values[draft.choices[far.index]!]!;
  for (let c = 0; c < result.length; c++) {
    const { device } = near.configs[c]!;
    result[c] = device === home ? value : value + arc.hopCost + times[device]!;
  }
}

function toPlaced(
  draft: Draft,
  arc: Arc,
  far: Vertex,
  near: Vertex,
  values: Float64Array,
  result: Float64Array,
): void {
  const home = draft.deviceOf(near);
  const times = arc.routes.from(home);
  let best = Infinity;
  for (let f = 0; f < values.length; f++) {
    const { device } = far.configs[f]!;
    best = Math.min(best, device === home ? values[f]! : values[f]! + arc.hopCost + times[device]!);
  }
  result[draft.choices[near.index]!] = best;
}

/** Fills `costs` with the cost of each configuration that `draft` leaves open, and `Infinity` for the rest. */
export function openCosts(draft: Draft, operator: Vertex, costs: Float64Array): void {
  if (draft.isPlaced(operator)) {
    costs.fill(Infinity)[draft.choices[operator.index]!] = draft.configOf(operator).cost;
    return;
  }
  for (let c = 0; c < costs.length; c++) {
    const config = operator.configs[c]!;
    costs[c] = draft.fits(config) ? config.cost : Infinity;
  }
}
