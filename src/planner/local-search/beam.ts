import { withSlack, type Choices, type Draft } from '../draft.js';
import type { CostToGo } from '../heuristics/cost-to-go.js';
import { least } from '../heuristics/heuristic.js';
import type { Arc, Model, Vertex } from '../model.js';
import type { Terms } from '../weights.js';
import type { Delays } from './delays.js';
import { Shortlist } from './shortlist.js';
import type { Tables } from './tables.js';

/** At 8 bytes each, the partial plans of two levels take up to 32 MB. */
const MAX_ENTRIES = 4_000_000;
const PLANS_PER_CLOCK_READING = 32;

/** The placing of one operator, with its edges from those that the beam has placed, and the flows that it completes. */
interface Step {
  operator: Vertex;
  inputs: Arc[];
  flows: Arc[];
}

/** The configurations that are worth trying, and what each adds to a partial plan's estimate. */
interface Options {
  choices: number[];
  regrets: number[];
}

/**
 * Beam search. It places the operators one at a time, heaviest first, and after each keeps only the partial
 * plans with the lowest estimates. Unlike DAG* it computes the cost-to-go once, so a child costs a few
 * additions. Comparing whole partial plans lets it find the arrangement of a long chain of heavy operators,
 * which annealing reaches only through many dearer plans.
 */
export class Beam {
  /** A partial plan is a row: the room in each device and link, then each operator's choice, then its estimate. */
  private rows = new Float64Array(0);
  private readonly linksAt: number;
  private readonly choicesAt: number;
  private readonly rowLength: number;

  constructor(
    private readonly model: Model,
    private readonly tables: Tables,
    private readonly delays: Delays,
    private readonly weights: Terms,
    private readonly costToGo: CostToGo,
  ) {
    this.linksAt = model.capacity.length;
    this.choicesAt = this.linksAt + (model.flows.length > 0 ? model.network.links.length : 0);
    this.rowLength = this.choicesAt + model.operators.length + 1;
  }

  /**
   * Completes `start`, for which `costToGo` must have been computed. Where an operator fits in no partial
   * plan, the result is over a limit. If time runs out, only the best partial plan is completed.
   */
  complete(start: Draft, wanted: number, isOutOfTime: () => boolean): Choices {
    const { rowLength, choicesAt } = this;
    const width = Math.max(1, Math.min(wanted, Math.floor(MAX_ENTRIES / 2 / rowLength)));
    if (this.rows.length < 2 * width * rowLength) this.rows = new Float64Array(2 * width * rowLength);
    this.writeFirstRow(start);
    const children = new Shortlist(width);
    let [level, nextLevel, count] = [0, width * rowLength, 1];
    for (const operator of this.order(start)) {
      const inputs = operator.inputs.filter(({ from }) => !start.isPlaced(from));
      const flows = this.model.flows.filter(
        ({ from, to }) => to === operator || (from === operator && start.isPlaced(to)),
      );
      this.shortlist({ operator, inputs, flows }, level, count, children, isOutOfTime);
      if (isOutOfTime()) children.keepBest();
      count = children.count;
      // A level's rows are in order, best first.
      for (let child = count - 1; child >= 0; child--) {
        this.writeChild(nextLevel + child * rowLength, operator, flows, children);
        children.dropWorst();
      }
      [level, nextLevel] = [nextLevel, level];
    }
    return Int32Array.from(this.rows.subarray(level + choicesAt, level + rowLength - 1));
  }

  private writeFirstRow(start: Draft): void {
    const { rows, linksAt, choicesAt } = this;
    const traffic = start.traffic();
    for (let at = 0; at < linksAt; at++) rows[at] = start.roomAt(at);
    for (let link = 0; link < choicesAt - linksAt; link++) {
      rows[linksAt + link] = withSlack(this.model.network.links[link]!.bandwidth) - (traffic.get(link) ?? 0);
    }
    rows.set([...start.choices, 0], choicesAt);
  }

  /** The unplaced operators, heaviest first, but each after its predecessors. */
  private order(start: Draft): Set<Vertex> {
    const order = new Set<Vertex>();
    const visit = (operator: Vertex): void => {
      if (order.has(operator) || start.isPlaced(operator)) return;
      for (const { from } of operator.inputs) visit(from);
      order.add(operator);
    };
    const weights = this.weights.operators;
    this.model.operators.toSorted((a, b) => weights[b.index]! - weights[a.index]!).forEach(visit);
    return order;
  }

  /** Fills `children` with the best of those of the `count` rows from `level`. */
  private shortlist(
    step: Step,
    level: number,
    count: number,
    children: Shortlist,
    isOutOfTime: () => boolean,
  ): void {
    const { rows, rowLength } = this;
    const lowest = rows[level + rowLength - 1]!;
    const regrets = new Float64Array(step.operator.configs.length);
    // Rows that agree on the operator's inputs have the same options.
    const byInputs = new Map<number, Options>();
    children.clear();
    for (let plan = 0; plan < count; plan++) {
      if ((plan + 1) % PLANS_PER_CLOCK_READING === 0 && isOutOfTime()) break;
      const row = level + plan * rowLength;
      if (rows[row + rowLength - 1]! >= children.threshold) break;
      const key = this.hashInputs(row, step);
      if (!byInputs.has(key))
        byInputs.set(key, optionsBelow(this.regretsOf(row, step, regrets), children.threshold - lowest));
      this.addChildren(row, step, byInputs.get(key)!, children);
    }
    if (children.count === 0)
      children.add(lowest, level, this.regretsOf(level, step, regrets).indexOf(least(regrets)));
  }

  /** A collision costs no more than a poor estimate. */
  private hashInputs(row: number, { inputs }: Step): number {
    let hash = 0;
    for (let i = 0; i < inputs.length; i++) {
      hash =
        (Math.imul(hash, 0x9e3779b1) + this.rows[row + this.choicesAt + inputs[i]!.from.index]!) & 0x3fffffff;
    }
    return hash;
  }

  /** By configuration: what it adds to the row's estimate, which counted on the best case. Never below 0. */
  private regretsOf(row: number, { operator, inputs }: Step, regrets: Float64Array): Float64Array {
    const { rows, costToGo } = this;
    const { devices, configsAt, sizes } = this.tables;
    const toGo = costToGo.toGo[operator.index]!;
    let counted = inputs.length === 0 ? least(toGo) : 0;
    for (const { index, from } of inputs)
      counted += costToGo.ahead[index]![rows[row + this.choicesAt + from.index]!]!;
    for (let c = 0; c < toGo.length; c++) regrets[c] = toGo[c]! - (counted < Infinity ? counted : 0);
    for (const { index, from } of inputs) {
      const sender = configsAt[from.index]! + rows[row + this.choicesAt + from.index]!;
      this.delays.addTo(
        regrets,
        this.weights.arcs[index]!,
        index,
        sizes[sender]!,
        devices[sender]!,
        devices,
        configsAt[operator.index]!,
      );
    }
    return regrets;
  }

  private addChildren(
    row: number,
    { operator, flows }: Step,
    { choices, regrets }: Options,
    children: Shortlist,
  ): void {
    const first = this.tables.configsAt[operator.index]!;
    const parent = this.rows[row + this.rowLength - 1]!;
    for (let at = 0; at < choices.length; at++) {
      const estimate = parent + regrets[at]!;
      const choice = choices[at]!;
      if (estimate >= children.threshold || !this.fitsDevice(row, first + choice)) continue;
      if (flows.length === 0 || this.fitsLinks(row, operator, choice, flows))
        children.add(estimate, row, choice);
    }
  }

  private fitsDevice(row: number, config: number): boolean {
    const { devices, loads, resourceCount } = this.tables;
    const at = row + devices[config]! * resourceCount;
    for (let r = 0; r < resourceCount; r++)
      if (loads[config * resourceCount + r]! > this.rows[at + r]!) return false;
    return true;
  }

  private fitsLinks(row: number, operator: Vertex, choice: number, flows: Arc[]): boolean {
    this.rows[row + this.choicesAt + operator.index] = choice;
    const fits = this.route(row, flows, 1);
    this.route(row, flows, -1);
    return fits;
  }

  /** Takes the traffic of `flows` from the room in the row's links, or gives it back. Returns whether it fits. */
  private route(row: number, flows: Arc[], sign: number): boolean {
    const { rows, choicesAt, linksAt } = this;
    let fits = true;
    for (const { from, to, routes, traffic } of flows) {
      const { size, device } = from.configs[rows[row + choicesAt + from.index]!]!;
      const target = to.configs[rows[row + choicesAt + to.index]!]!.device;
      for (const link of routes[size]!.linksBetween(device, target)) {
        if ((rows[row + linksAt + link]! -= sign * traffic[size]!) < 0) fits = false;
      }
    }
    return fits;
  }

  /** Writes the worst of `children` to `row`. */
  private writeChild(row: number, operator: Vertex, flows: Arc[], children: Shortlist): void {
    const { rows, rowLength } = this;
    const { devices, loads, resourceCount, configsAt } = this.tables;
    const parent = children.parents[0]!;
    const choice = children.choices[0]!;
    const config = configsAt[operator.index]! + choice;
    rows.copyWithin(row, parent, parent + rowLength);
    rows[row + this.choicesAt + operator.index] = choice;
    rows[row + rowLength - 1] = children.estimates[0]!;
    const at = row + devices[config]! * resourceCount;
    for (let r = 0; r < resourceCount; r++) rows[at + r]! -= loads[config * resourceCount + r]!;
    if (flows.length > 0) this.route(row, flows, 1);
  }
}

function optionsBelow(regrets: Float64Array, limit: number): Options {
  const options: Options = { choices: [], regrets: [] };
  for (let choice = 0; choice < regrets.length; choice++) {
    if (regrets[choice]! >= limit) continue;
    options.choices.push(choice);
    options.regrets.push(regrets[choice]!);
  }
  return options;
}
