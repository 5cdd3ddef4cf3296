// Takes samples through a topology, one step at a time, and measures each implementation on what reaches it.
import { messageOf } from '../../platform/errors.js';
import { allowedImplementations } from '../../runtime/implementations.js';
import { Partitioner } from '../../runtime/partitioner.js';
import { Tuple } from '../../runtime/tuple.js';
import { standInContext } from '../../api/stand-in-context.js';
import type { OperatorStep, Step, Topology } from '../../api/graph.js';
import type { ProfileOrder, Finding } from './findings.js';
import { loggedBy, simulateSamples } from './samples.js';
import { meanSize, runTrial } from './trial.js';

/** Limits the input that is taken from a step with many results for each tuple. */
const MAX_INPUTS = 20_000;

function inputsOf(topology: Topology, step: Step, outputs: Map<string, Tuple[]>): Tuple[] {
  const inputs = step.inputs.flatMap(({ from }, index) => {
    const partitioner = new Partitioner(topology, step, index, []);
    return (outputs.get(from) ?? []).slice(0, MAX_INPUTS).flatMap(({ value, key, origin, branch }) => {
      try {
        return new Tuple(value, partitioner.keyFor(value, key), origin, branch);
      } catch {
        return [];
      }
    });
  });
  return inputs.sort((a, b) => a.origin.at - b.origin.at);
}

/** One implementation of every step comes before any alternative, so that a pass that is cut short is still useful. */
export async function profileTopology(
  topology: Topology,
  { effort, samples: given, scratchDir }: Omit<ProfileOrder, 'bundle'>,
  report: (finding: Finding) => void,
): Promise<void> {
  const samples = given ?? (topology.simulate ? await simulateSamples(topology.simulate, effort) : []);
  const context = standInContext({ topology: topology.name, simulated: true, storeDir: scratchDir });
  const outputs = new Map<string, Tuple[]>();
  const alternatives: (() => Promise<unknown>)[] = [];

  async function measure(step: OperatorStep, implementation: string, inputs: Tuple[]) {
    try {
      await step.operator.implementations[implementation]!.load?.();
      const trial = await runTrial({ topology, step, implementation, context }, inputs, effort.trialMs);
      report({ step: step.name, implementation, profile: trial.profile });
      return trial.outputs;
    } catch (error) {
      const [cause] = messageOf(error).split('\n');
      report({
        problem: `step "${step.name}": implementation "${implementation}" was not measured: ${cause}`,
      });
      return undefined;
    }
  }

  for (const step of topology.steps) {
    const inputs = step.kind === 'source' ? loggedBy(step, samples) : inputsOf(topology, step, outputs);
    if (inputs.length === 0) continue;
    if (step.kind === 'source') report({ source: step.name, bytes: meanSize(inputs) });
    if (step.kind !== 'operator') outputs.set(step.name, inputs);
    else if (!step.operator.effects && !step.operator.join) {
      for (const implementation of allowedImplementations(step)) {
        if (outputs.has(step.name)) alternatives.push(() => measure(step, implementation, inputs));
        else await measure(step, implementation, inputs).then((made) => made && outputs.set(step.name, made));
      }
    }
  }
  for (const measureAlternative of alternatives) await measureAlternative();
}
