// What a step's RxJS operators keep must be known before it runs, and shows only when its pipe is built. So the pipe
// is built once, with no input.
import { NEVER, type Observable } from 'rxjs';
import type { OperatorContext } from './context.js';
import type { OperatorStep, Topology } from './graph.js';
import type { Implementation } from './parts.js';
import type { PipeHost } from './rxjs/host.js';
import { Pipe, type PipeShape, RefusedPipe } from './rxjs/pipe.js';
import { standInContext } from './stand-in-context.js';
import { refuse, validate } from './validate.js';

/** By implementation. One that cannot be built here is left out, and its node checks it. */
export type StepFindings = Record<string, PipeShape | { refusal: string }>;

/** By step. */
export type Findings = Record<string, StepFindings>;

function idleContext(step: string, signal: AbortSignal): OperatorContext {
  const never = Pipe.input<never>(NEVER);
  const unused = (): never => {
    throw new Error('no tuple is being handled');
  };
  const value = { get: unused, set: unused, delete: unused, wakeAt: unused };
  const collection = (): never => ({}) as never;
  return {
    ...standInContext({ step, signal }),
    key: '',
    now: 0,
    arrival: 0,
    listeningSince: 0,
    isOverdue: false,
    statelessDownstream: false,
    state: {
      ...value,
      common: unused,
      named: () => ({ ...value, wakes: never }),
      list: collection,
      map: collection,
    },
    wakes: never,
    id: unused,
    windowed: unused,
    drop: unused,
    reject: unused,
    async: () => (source) => source as Observable<never>,
  };
}

/** Throws what building the pipe throws. */
export function inspectPipe(step: string, { build }: Implementation<unknown, unknown>): StepFindings[string] {
  const controller = new AbortController();
  const context = idleContext(step, controller.signal);
  const pipe = new Pipe({ context, isInTurn: () => false } as Partial<PipeHost> as PipeHost);
  try {
    const output = build(context)(Pipe.input(NEVER));
    pipe.wire(() => output.subscribe({ error() {} })).unsubscribe();
    return pipe.refusal ? { refusal: pipe.refusal } : pipe.shape;
  } catch (error) {
    if (error instanceof RefusedPipe) return { refusal: error.message };
    throw error;
  } finally {
    controller.abort();
  }
}

/** The steps whose pipes are still unknown. One with `effects` is built only where it runs. */
export function uninspected({ steps }: Topology): OperatorStep[] {
  return steps.filter(
    (step): step is OperatorStep => step.kind === 'operator' && !step.isInspected && !step.operator.effects,
  );
}

export async function inspectSteps(steps: OperatorStep[]): Promise<Findings> {
  const findings: Findings = {};
  for (const { name: step, operator } of steps) {
    const found: StepFindings = (findings[step] = {});
    for (const [name, implementation] of Object.entries(operator.implementations)) {
      const attempt = (): void => void (found[name] = inspectPipe(step, implementation));
      // Loading can be slow, and most pipes can be built without it.
      await Promise.resolve()
        .then(attempt)
        .catch(() => implementation.load?.().then(attempt))
        .catch(() => {});
    }
  }
  return findings;
}

/** Gives a step the state and timers that its RxJS operators need, or refuses it. */
export function withPipes(step: OperatorStep, found: StepFindings): OperatorStep {
  const { name, operator, limits } = step;
  const shapes = new Map<string, PipeShape>();
  for (const [implementation, finding] of Object.entries(found)) {
    if ('refusal' in finding) refuse(name, finding.refusal);
    shapes.set(implementation, finding);
  }
  const kinds = [...new Set([...shapes.values()].map(({ operators }) => operators.join(', ')))].sort();
  const pipe = kinds.filter(Boolean).join(' or ');
  if (!pipe) {
    if (!operator.state && limits) refuse(name, 'it keeps no state for ttlMs or maxKeys to limit');
    const isVolatile = [...shapes.values()].some(({ hasVolatile }) => hasVolatile);
    return { ...step, isInspected: true, isVolatile };
  }

  const timers = operator.state?.timers || [...shapes.values()].some((shape) => shape.timers);
  const implementations = { ...operator.implementations };
  for (const [id, { operators }] of shapes) {
    // A pipe of another shape could not take over what this one holds.
    if (operators.length > 0 && kinds.length > 1)
      implementations[id] = { ...implementations[id]!, irreversible: true };
  }
  return {
    ...step,
    isInspected: true,
    pipe,
    operator: { ...operator, implementations, state: { ...operator.state, ...limits, timers } },
  };
}

export function withFindings(topology: Topology, findings: Findings): Topology {
  const byStep = new Map(Object.entries(findings));
  const steps = topology.steps.map((step) =>
    step.kind === 'operator' && !step.isInspected ? withPipes(step, byStep.get(step.name) ?? {}) : step,
  );
  return validate({ ...topology, steps });
}
