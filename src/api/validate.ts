import { FreshetError } from '../platform/errors.js';
import { keyedSteps, mayEndBranch, type OperatorStep, reachable, type Step, type Topology } from './graph.js';
import { expand, hasLog, regionsOf } from './execution-graph.js';
import { nameSchema } from './options.js';
import { SIMULATED } from './simulated.js';

const MAX_STEPS = 1_000;

/** The folders of the data directory that topologies share. */
const RESERVED_NAMES = ['keys', 'node', 'profiles', 'stores', SIMULATED];

export function refuse(step: string, problem: string): never {
  throw new FreshetError(`step "${step}": ${problem}`);
}

export function checkName(what: string, name: unknown): void {
  const [issue] = nameSchema.safeParse(name).error?.issues ?? [];
  if (issue) throw new FreshetError(`${JSON.stringify(name)} cannot name a ${what}: ${issue.message}`);
}

/** Returns `topology` if it can run on some cluster, and otherwise throws, naming the step at fault. */
export function validate(topology: Topology): Topology {
  const { name, steps } = topology;
  checkName('topology', name);
  if (RESERVED_NAMES.includes(name))
    throw new FreshetError(`"${name}" is reserved, and cannot name a topology`);
  if (steps.length === 0) throw new FreshetError(`topology "${name}" has no source`);
  if (steps.length > MAX_STEPS) throw new FreshetError(`topology "${name}" has over ${MAX_STEPS} steps`);

  const seen = new Set<string>();
  const keyed = keyedSteps(topology);
  for (const step of steps) {
    // Logs are folders named after their steps, and some file systems ignore case.
    if (seen.has(step.name.toLowerCase())) refuse(step.name, 'two steps have this name');
    checkInputs(step, seen);
    seen.add(step.name.toLowerCase());
    if (step.on && step.onEach) refuse(step.name, 'give "on" or "onEach", not both');
    if (step.kind === 'operator') checkOperator(step, keyed.has(step.name));
  }

  const consumed = new Set(steps.flatMap((step) => step.inputs.map((input) => input.from)));
  const deadEnd = steps.findLast((step) => !mayEndBranch(step) && !consumed.has(step.name));
  if (deadEnd) refuse(deadEnd.name, 'its output goes nowhere: end the branch with .sink()');
  checkBuffers(topology);
  checkRenames(topology);
  return topology;
}

/**
 * Refuses a buffer whose output returns to the region that fills it. When full, such a buffer would wait for a
 * checkpoint that it is itself blocking.
 */
function checkBuffers(topology: Topology): void {
  const regions = regionsOf(expand(topology, () => ['any']));
  const readers = new Map(regions.flatMap((region) => region.heads.map((head) => [head, region])));
  const edges = regions.flatMap((from) =>
    from.body.filter(hasLog).map((buffer) => ({ from, to: readers.get(buffer)!, buffer })),
  );
  const looping = edges.find(({ from, to }) => reachable([to], edges).has(from));
  if (looping)
    refuse(
      looping.buffer.step,
      'another path joins the two sides of this buffer: put a buffer on that path too',
    );
}

function checkRenames({ steps }: Topology): void {
  const names = new Set(steps.map(({ name }) => name.toLowerCase()));
  const claims = new Map<string, string>();
  for (const { name, was = [] } of steps) {
    for (const former of new Set(was)) {
      if (names.has(former.toLowerCase())) refuse(name, `it was "${former}", but a step still has that name`);
      const rival = claims.get(former);
      if (rival)
        refuse(name, `it was "${former}", but so was "${rival}", and only one step can take over from it`);
      claims.set(former, name);
    }
  }
}

function checkInputs(step: Step, earlier: Set<string>): void {
  for (const { from, keyOf } of step.inputs) {
    if (!earlier.has(from.toLowerCase())) {
      refuse(step.name, `it reads "${from}", which does not come before it: a topology cannot have a cycle`);
    }
    if (keyOf !== undefined && typeof keyOf !== 'function') refuse(step.name, 'keyBy takes a function');
  }
}

function checkOperator(step: OperatorStep, keyed: boolean): void {
  const names = Object.keys(step.operator.implementations);
  if (names.length === 0) refuse(step.name, 'its operator has no implementation');
  if (step.pinned !== undefined && !names.includes(step.pinned)) {
    refuse(step.name, `it has no implementation "${step.pinned}", only ${names.join(', ')}`);
  }
  const sharesState = keyed || step.inputs.some((input) => input.broadcast);
  if (step.operator.state && (step.maxParallelism ?? 1) > 1 && !sharesState) {
    refuse(step.name, 'it keeps state, so it needs a keyBy before it to run in parallel');
  }
}
