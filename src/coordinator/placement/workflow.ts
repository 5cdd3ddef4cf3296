// A workflow is a topology's tasks, with the rates between them and each task's cost on every node that may run it.
import { reorderingMs, threadShare } from '../../model/task.js';
import { ensure, sum } from '../../platform/collections.js';
import { allowedImplementations } from '../../runtime/implementations.js';
import { checkpointMsOf, type GraphStep, type Graph, mayEndBranch } from '../../api/graph.js';
import { hasLog, regionsOf, taskIdsOf, type Unit, unitsOf } from '../../api/execution-graph.js';
import type { Cost, CostModel } from './cost-model.js';
import type { PlacementRequest, PlannedLocation } from './placer.js';
import { type Load, megabytes, type NodeModel } from './node-model.js';

/** An implementation is an alternative to the usual one if it saves this much time, CPU, memory or output. */
const WORTHWHILE = { share: 0.8, ms: 0.05, bytes: 2 ** 20 };
/** A step whose output is within this factor of its input is taken to pass the input on, in some form. */
const SIMILAR_SIZE = 2;
/** Sizes within this factor differ by less than the error of their measurement. */
const SAME_SIZE = 1.02;
/** Gives an idle stream some weight in a mean. */
const IDLE_RATE = 1e-6;

/** One way to run a task on a node. */
export interface Choice extends Cost {
  implementation?: string;
  reorderingMs: number;
  /** Added to the planner's cost, but not to a predicted latency. */
  penaltyMs: number;
  /** Multiplies the `bytes` of the task's flows. */
  outputFactor: number;
  load: Load;
}

export interface Flow {
  from: WorkflowVertex;
  /** Tuples a second, and the size of one. */
  rate: number;
  bytes: number;
  broadcast?: boolean;
}

export interface WorkflowVertex {
  id: string;
  unit: Unit;
  step: GraphStep;
  /** The region that the task's output goes into. */
  region: string;
  /** The nodes that may run the task. */
  nodes: NodeModel[];
  inputs: Flow[];
  /** Input tuples a second. */
  rate: number;
  /** For a source or a buffer, that of the stream that it emits. */
  arrivalVariability: number;
  /** For a buffer, the mean wait for the checkpoint that releases a record. Otherwise 0. */
  heldMs: number;
  /** The size of the output follows that of the input. */
  keepsSize: boolean;
  /** The usual implementation comes first. */
  choicesOn(node: NodeModel): Choice[];
}

interface WorkflowInput extends Pick<PlacementRequest, 'units' | 'standalone'> {
  topology: Graph;
  costs: CostModel;
  nodesFor(unit: Unit, task: string): NodeModel[];
  /** The implementation that a task is running now. */
  running?(task: string): string | undefined;
}

/** Each task comes after its inputs. */
export function workflowOf(input: WorkflowInput): WorkflowVertex[] {
  const { topology, units, costs } = input;
  const steps = new Map(topology.steps.map((step) => [step.name, { step, ...costs.outputOf(step) }]));
  const regions = new Map<string, string>();
  for (const region of regionsOf(units)) {
    for (const unit of unitsOf(region)) {
      if (unit.kind !== 'buffer' || region.heads.includes(unit)) regions.set(unit.id, region.id);
    }
  }

  const readers = new Map<string, Unit[]>();
  for (const unit of units) for (const { from } of unit.inputs) ensure(readers, from, () => []).push(unit);

  const outputs = new Map<string, Flow[]>();
  return units.flatMap((unit) => {
    const { step, selectivity, bytes } = steps.get(unit.step)!;
    const streams = unit.inputs.flatMap(({ from, index }) =>
      outputs.get(from)!.map((flow) => ({ ...flow, broadcast: step.inputs[index]!.broadcast })),
    );
    const inputWithin = (factor: number) =>
      streams.find(
        (flow) => bytes === undefined || (flow.bytes < bytes * factor && bytes < flow.bytes * factor),
      );
    const size = inputWithin(SAME_SIZE)?.bytes ?? bytes ?? 0;
    const keepsSize = !!inputWithin(SIMILAR_SIZE);
    const arrivalVariability = hasLog(unit)
      ? emittedVariability(readers.get(unit.id) ?? [], (reader) =>
          costs.arrivalVariabilityOf(steps.get(reader.step)!.step),
        )
      : costs.arrivalVariabilityOf(step);
    const region = regions.get(unit.id) ?? '';
    const writer = input.standalone.has(unit.id) ? 'standalone' : 'coordinated';
    const heldMs = unit.kind === 'buffer' ? checkpointMsOf(topology, writer) / 2 : 0;
    const ids = taskIdsOf(unit);
    const shares = costs.sharesOf(step, ids);
    const tasks = ids.map((id, instance): WorkflowVertex => {
      const inputs = streams.map((flow) =>
        flow.broadcast ? flow : { ...flow, rate: flow.rate * shares[instance]! },
      );
      const rate = unit.kind === 'source' ? costs.rateOf(id) : sum(inputs, (flow) => flow.rate);
      const byType = new Map<string, Choice[]>();
      const choicesOn = ({ deviceType }: NodeModel): Choice[] =>
        ensure(byType, deviceType, () => choicesFor(step, costs, deviceType, rate, input.running?.(id)));
      const nodes = input.nodesFor(unit, id);
      return {
        id,
        unit,
        step,
        region,
        nodes,
        inputs,
        rate,
        arrivalVariability,
        heldMs,
        keepsSize,
        choicesOn,
      };
    });
    outputs.set(
      unit.id,
      tasks.map((from) => ({ from, rate: from.rate * selectivity, bytes: size })),
    );
    return tasks;
  });
}

/** The variability of a stream, from what the instances of its readers see. Dividing a stream makes it more like chance. */
function emittedVariability(readers: Unit[], seenBy: (reader: Unit) => number): number {
  const [reader] = readers.toSorted((a, b) => a.parallelism - b.parallelism);
  if (!reader) return 1;
  const seen = seenBy(reader);
  return Math.min(seen, Math.max(0, 1 - reader.parallelism * (1 - seen)));
}

export const isHead = ({ unit }: WorkflowVertex): boolean => hasLog(unit);

/** The tasks of each step that ends a branch. */
export function sinksOf(tasks: WorkflowVertex[]): Map<string, WorkflowVertex[]> {
  const sinks = new Map<string, WorkflowVertex[]>();
  const read = new Set(tasks.flatMap(({ step }) => step.inputs.map(({ from }) => from)));
  for (const task of tasks)
    if (mayEndBranch(task.step) && !read.has(task.step.name))
      ensure(sinks, task.step.name, () => []).push(task);
  return sinks;
}

export function sharesByRate(streams: readonly { rate: number }[]): number[] {
  const total = sum(streams, ({ rate }) => rate + IDLE_RATE);
  return streams.map(({ rate }) => (rate + IDLE_RATE) / total);
}

/** Each input's share of a task's results. A broadcast beside other input carries settings or a model, and has none. */
export function resultSharesOf(inputs: readonly Flow[]): number[] {
  const hasDirect = inputs.some(({ broadcast }) => !broadcast);
  return sharesByRate(inputs.map((flow) => (hasDirect && flow.broadcast ? { rate: -IDLE_RATE } : flow)));
}

/** The node at a task's location, and the task's cost there. */
export function placedAt(
  task: WorkflowVertex,
  location: PlannedLocation,
): { node: NodeModel; choice: Choice } {
  const node = task.nodes.find(({ id }) => id === location.node)!;
  const choices = task.choicesOn(node);
  const choice = choices.find(({ implementation }) => implementation === location.implementation);
  return { node, choice: choice ?? choices[0]! };
}

function choicesFor(
  step: GraphStep,
  costs: CostModel,
  deviceType: string,
  rate: number,
  running?: string,
): Choice[] {
  const choiceOf = (cost: Cost, penaltyMs = 0, outputFactor = 1): Choice => ({
    ...cost,
    reorderingMs: step.kind === 'operator' ? reorderingMs(rate, cost, cost.serviceVariability) : 0,
    penaltyMs,
    outputFactor,
    load: {
      mainThread: threadShare(rate, cost),
      cpu: (rate * cost.cpuMs) / 1_000,
      ram: megabytes(cost.ramBytes),
    },
  });
  if (step.kind !== 'operator') return [choiceOf(costs.costOf(step, deviceType, ''))];

  const { implementations } = step.operator;
  const names = allowedImplementations(step);
  const usual = running !== undefined && names.includes(running) ? running : names[0]!;
  const costOf = (name: string): Cost => costs.costOf(step, deviceType, name);
  const latencyOf = (name: string): number =>
    costOf(name).serviceMs + (implementations[name]!.penaltyMs ?? 0);
  const { bytes } = costs.outputOf(step);
  const outputFactorOf = (name: string): number =>
    bytes ? (costs.outputOf(step, name).bytes ?? bytes) / bytes : 1;
  const saves = (of: (name: string) => number, name: string, least: number): boolean =>
    of(name) < Math.min(of(usual) * WORTHWHILE.share, of(usual) - least);
  // Only the node makes an irreversible switch, as a last resort.
  const isAlternative = (name: string): boolean =>
    !implementations[name]!.irreversible &&
    !implementations[usual]!.irreversible &&
    costs.isMeasured(step, name) &&
    costs.isMeasured(step, usual) &&
    (saves(latencyOf, name, WORTHWHILE.ms) ||
      saves(outputFactorOf, name, 0) ||
      saves((each) => costOf(each).cpuMs, name, WORTHWHILE.ms) ||
      saves((each) => costOf(each).ramBytes, name, WORTHWHILE.bytes));
  return [usual, ...names.filter(isAlternative)].map((implementation) => ({
    implementation,
    ...choiceOf(
      costOf(implementation),
      implementations[implementation]!.penaltyMs,
      outputFactorOf(implementation),
    ),
  }));
}
