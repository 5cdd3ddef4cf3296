// A topology's tasks, with the rates between them and what each would cost on each node that may run it.
import { sum } from '../../platform/collections.js';
import { allowedImplementations } from '../../runtime/implementations.js';
import type { Step, Topology } from '../../api/graph.js';
import { regionsOf, taskIdsOf, type Unit, unitsOf } from '../../api/execution-graph.js';
import type { Cost, CostModel } from './cost-model.js';
import type { Seat } from './placer.js';
import { type Load, megabytes, type Site } from './site.js';

/** An implementation is worth considering beside the usual one if it saves this much of something. */
const WORTHWHILE = { share: 0.8, ms: 0.05, bytes: 2 ** 20 };

/** One way to run a task on a node. */
export interface Choice {
  implementation?: string;
  serviceMs: number;
  /** Counted by the planner, but no part of any latency. */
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
  /** The region that its output goes into. */
  region: string;
  sites: Site[];
  inputs: Flow[];
  /** Tuples a second that it takes in. */
  rate: number;
  /** The usual implementation comes first. */
  choicesOn(site: Site): Choice[];
}

export interface Situation {
  topology: Topology;
  units: readonly Unit[];
  costs: CostModel;
  sitesFor(unit: Unit, task: string): Site[];
  /** The implementation that a task is running now. */
  running?(task: string): string | undefined;
}

/** Each task comes after its inputs. */
export function workflowOf(situation: Situation): WorkflowVertex[] {
  const { topology, units, costs } = situation;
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
      const choicesOn = ({ deviceType }: Site): Choice[] =>
        byType.get(deviceType) ??
        byType
          .set(deviceType, choicesFor(step, costs, deviceType, rate, situation.running?.(id)))
          .get(deviceType)!;
      const sites = situation.sitesFor(unit, id);
      return { id, unit, step, region: regions.get(unit.id) ?? '', sites, inputs, rate, choicesOn };
    });
    const size = bytes ?? inputs[0]?.bytes ?? 0;
    outputs.set(
      unit.id,
      tasks.map((from) => ({ from, rate: from.rate * selectivity, bytes: size })),
    );
    return tasks;
  });
}

/** Where a task sits, and what it costs there. */
export function seated(task: WorkflowVertex, { node, implementation }: Seat): { site: Site; choice: Choice } {
  const site = task.sites.find(({ id }) => id === node)!;
  const choices = task.choicesOn(site);
  return { site, choice: choices.find((each) => each.implementation === implementation) ?? choices[0]! };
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
  // A change that cannot be undone is for the node to make, when it has no other way.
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
