// A workflow is a topology's tasks, with the rates between them and each task's cost on every node that may run it.
import { ensure, sum } from '../../platform/collections.js';
import { allowedImplementations } from '../../runtime/implementations.js';
import type { Step, Topology } from '../../api/graph.js';
import { regionsOf, taskIdsOf, type Unit, unitsOf } from '../../api/execution-graph.js';
import type { Cost, CostModel } from './cost-model.js';
import type { PlannedLocation } from './placer.js';
import { type Load, megabytes, type NodeModel } from './node-model.js';

/** An implementation is an alternative to the usual one if it saves this much time, CPU or memory. */
const WORTHWHILE = { share: 0.8, ms: 0.05, bytes: 2 ** 20 };

/** One way to run a task on a node. */
interface Choice {
  implementation?: string;
  serviceMs: number;
  /** Added to the planner's cost, but not to a predicted latency. */
  penaltyMs: number;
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
  step: Step;
  /** The region that the task's output goes into. */
  region: string;
  /** The nodes that may run the task. */
  nodes: NodeModel[];
  inputs: Flow[];
  /** Input tuples a second. */
  rate: number;
  /** The usual implementation comes first. */
  choicesOn(node: NodeModel): Choice[];
}

interface WorkflowInput {
  topology: Topology;
  units: readonly Unit[];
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

  const outputs = new Map<string, Flow[]>();
  return units.flatMap((unit) => {
    const { step, selectivity, bytes } = steps.get(unit.step)!;
    const inputs = unit.inputs.flatMap(({ from, index }) => {
      const { broadcast } = step.inputs[index]!;
      const share = broadcast ? 1 : 1 / unit.parallelism;
      return outputs.get(from)!.map((flow) => ({ ...flow, rate: flow.rate * share, broadcast }));
    });
    const tasks = taskIdsOf(unit).map((id): WorkflowVertex => {
      const rate = unit.kind === 'source' ? costs.rateOf(id) : sum(inputs, (flow) => flow.rate);
      const byType = new Map<string, Choice[]>();
      const choicesOn = ({ deviceType }: NodeModel): Choice[] =>
        ensure(byType, deviceType, () => choicesFor(step, costs, deviceType, rate, input.running?.(id)));
      const nodes = input.nodesFor(unit, id);
      return { id, unit, step, region: regions.get(unit.id) ?? '', nodes, inputs, rate, choicesOn };
    });
    const size = bytes ?? inputs[0]?.bytes ?? 0;
    outputs.set(
      unit.id,
      tasks.map((from) => ({ from, rate: from.rate * selectivity, bytes: size })),
    );
    return tasks;
  });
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
  step: Step,
  costs: CostModel,
  deviceType: string,
  rate: number,
  running?: string,
): Choice[] {
  const choiceOf = ({ serviceMs, mainThreadMs, cpuMs, ramBytes }: Cost, penaltyMs = 0): Choice => ({
    serviceMs,
    penaltyMs,
    load: {
      mainThread: (rate * mainThreadMs) / 1_000,
      cpu: (rate * cpuMs) / 1_000,
      ram: megabytes(ramBytes),
    },
  });
  if (step.kind !== 'operator') return [choiceOf(costs.costOf(step, deviceType, ''))];

  const { implementations } = step.operator;
  const names = allowedImplementations(step);
  const usual = running !== undefined && names.includes(running) ? running : names[0]!;
  const costOf = (name: string): Cost => costs.costOf(step, deviceType, name);
  const latencyOf = (name: string): number =>
    costOf(name).serviceMs + (implementations[name]!.penaltyMs ?? 0);
  const saves = (of: (name: string) => number, name: string, least: number): boolean =>
    of(name) < Math.min(of(usual) * WORTHWHILE.share, of(usual) - least);
  // Only the node makes an irreversible switch, as a last resort.
  const isAlternative = (name: string): boolean =>
    !implementations[name]!.irreversible &&
    !implementations[usual]!.irreversible &&
    costs.isMeasured(step, name) &&
    costs.isMeasured(step, usual) &&
    (saves(latencyOf, name, WORTHWHILE.ms) ||
      saves((each) => costOf(each).cpuMs, name, WORTHWHILE.ms) ||
      saves((each) => costOf(each).ramBytes, name, WORTHWHILE.bytes));
  return [usual, ...names.filter(isAlternative)].map((implementation) => ({
    implementation,
    ...choiceOf(costOf(implementation), implementations[implementation]!.penaltyMs),
  }));
}
