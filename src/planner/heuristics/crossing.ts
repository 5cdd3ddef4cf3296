import type { Draft } from '../draft.js';
import type { Arc, Model, Vertex } from '../model.js';

/** A call of `carry`, for those configurations of the sender that have one `size`. */
interface Step {
  draft: Draft;
  arc: Arc;
  size: number;
  far: Vertex;
  near: Vertex;
  values: Float64Array;
  weight: number;
  result: Float64Array;
}

/** The step that both link-aware heuristics repeat: carrying a table of costs over one edge. */
export class Crossing {
  private readonly byDevice: Float64Array;
  private readonly elsewhere: Float64Array;

  constructor({ devices }: Model) {
    this.byDevice = new Float64Array(devices.length);
    this.elsewhere = new Float64Array(devices.length);
  }

  /**
   * Given a value for each configuration of `far`, one end of `arc`, fills `result` for each configuration of
   * the other end with the least value plus `weight` times the delay. The two share a device only where both fit
   * on it.
   */
  carry(
    draft: Draft,
    arc: Arc,
    far: Vertex,
    values: Float64Array,
    result: Float64Array,
    weight = 1,
  ): Float64Array {
    const near = far === arc.to ? arc.from : arc.to;
    result.fill(Infinity);
    for (let size = 0; size < arc.routes.length; size++) {
      const step = { draft, arc, size, far, near, values, weight, result };
      if (draft.isPlaced(far)) fromPlaced(step);
      else if (draft.isPlaced(near)) toPlaced(step);
      else this.betweenUnplaced(step);
    }
    return result;
  }

  private betweenUnplaced({ draft, arc, size, far, near, values, weight, result }: Step): void {
    const { byDevice, elsewhere } = this;
    byDevice.fill(Infinity);
    for (let f = 0; f < values.length; f++) {
      const config = far.configs[f]!;
      if (far === arc.from && config.size !== size) continue;
      if (values[f]! < byDevice[config.device]!) byDevice[config.device] = values[f]!;
    }
    arc.routes[size]!.bestElsewhere(byDevice, weight, elsewhere);
    for (let c = 0; c < result.length; c++) {
      const config = near.configs[c]!;
      if (near === arc.from && config.size !== size) continue;
      let best = Math.min(result[c]!, elsewhere[config.device]! + weight * arc.hopCost);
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

function fromPlaced({ draft, arc, size, far, near, values, weight, result }: Step): void {
  if (far === arc.from && draft.configOf(far).size !== size) return;
  const home = draft.deviceOf(far);
  const times = arc.routes[size]!.from(home);
  const value = values[draft.choices[far.index]!]!;
  for (let c = 0; c < result.length; c++) {
    const config = near.configs[c]!;
    if (near === arc.from && config.size !== size) continue;
    result[c] = config.device === home ? value : value + weight * (arc.hopCost + times[config.device]!);
  }
}

function toPlaced({ draft, arc, size, far, near, values, weight, result }: Step): void {
  if (near === arc.from && draft.configOf(near).size !== size) return;
  const home = draft.deviceOf(near);
  const times = arc.routes[size]!.from(home);
  let best = result[draft.choices[near.index]!]!;
  for (let f = 0; f < values.length; f++) {
    const config = far.configs[f]!;
    if (far === arc.from && config.size !== size) continue;
    const delay = config.device === home ? 0 : arc.hopCost + times[config.device]!;
    best = Math.min(best, values[f]! + weight * delay);
  }
  result[draft.choices[near.index]!] = best;
}

/** Fills `costs` with `weight` times the cost of each configuration that `draft` leaves open, and `Infinity` for the rest. */
export function openCosts(draft: Draft, operator: Vertex, costs: Float64Array, weight = 1): void {
  if (draft.isPlaced(operator)) {
    costs.fill(Infinity)[draft.choices[operator.index]!] = weight * draft.configOf(operator).cost;
    return;
  }
  for (let c = 0; c < costs.length; c++) {
    const config = operator.configs[c]!;
    costs[c] = draft.fits(config) ? weight * config.cost : Infinity;
  }
}
