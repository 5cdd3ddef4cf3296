// The state that a step's RxJS operators need must be known before the step runs, but shows only when its pipe is
// built. Inspection therefore builds each pipe once, with no input.
import { NEVER, type Observable } from 'rxjs';
import type { OperatorContext } from './context.js';
import type { OperatorStep, Topology } from './graph.js';
import type { Implementation } from './parts.js';
import { Pipe, type PipeShape, RefusedPipe, refuseEarlyRead } from './rxjs/pipe.js';
import type { PipeHost } from './rxjs/stage.js';
import { standInContext } from './stand-in-context.js';
import { refuse, validate } from './validate.js';

/** By implementation. An implementation that cannot be built here is left out, and is checked on its node. */
export type StepFindings = Record<string, PipeShape | { refusal: string }>;

/** By step. */
export type PipeFindings = Record<string, StepFindings>;

function idleContext(step: string, signal: AbortSignal, isBuilding: () => boolean): OperatorContext {
  const never = Pipe.input<never>(NEVER);
  const unused = (): never => {
    throw new Error('no tuple is being handled');
  };
  const value = { get: unused, set: unused, delete: unused, wakeAt: unused };
  const collection = (): never => ({}) as never;
  return {
    ...standInContext({ step, signal }),
    get key() {
      return isBuilding() ? refuseEarlyRead('key') : '';
    },
    get now() {
      return isBuilding() ? refuseEarlyRead('now') : 0;
    },
    get arrival() {
      return isBuilding() ? refuseEarlyRead('arrival') : 0;
    },
    get listeningSince() {
      return isBuilding() ? refuseEarlyRead('listeningSince') : 0;
    },
    get isOverdue() {
      return isBuilding() ? refuseEarlyRead('isOverdue') : false;
    },
    get isLive() {
      return isBuilding() ? refuseEarlyRead('isLive') : false;
    },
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
  let output: Observable<unknown> | undefined;
  const context = idleContext(step, controller.signal, () => !output);
  const pipe = new Pipe({ context, isInTurn: () => false } as Partial<PipeHost> as PipeHost);
  try {
    output = build(context)(Pipe.input(NEVER));
    pipe.subscribe(() => output!.subscribe({ error() {} })).unsubscribe();
    return pipe.refusal ? { refusal: pipe.refusal } : pipe.shape;
  } catch (error) {
    if (error instanceof RefusedPipe) return { refusal: error.message };
    throw error;
  } finally {
    controller.abort();
  }
}

/** The steps that still need inspection. An operator with `effects` is never built away from its node. */
export function uninspected({ steps }: Topology): OperatorStep[] {
  return steps.filter(
    (step): step is OperatorStep => step.kind === 'operator' && !step.isInspected && !step.operator.effects,
  );
}

export async function inspectSteps(steps: OperatorStep[]): Promise<PipeFindings> {
  const findings: PipeFindings = {};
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
  const isVolatile = [...shapes.values()].some(({ hasVolatile }) => hasVolatile);
  if (!pipe) {
    if (!operator.state && limits) refuse(name, 'it keeps no state for ttlMs or maxKeys to limit');
    return { ...step, isInspected: true, isVolatile };
  }

  const timers = operator.state?.timers || [...shapes.values()].some((shape) => shape.timers);
  const implementations = { ...operator.implementations };
  for (const [id, { operators }] of shapes) {
    // An implementation with other stateful operators could not take over this one's state.
    if (operators.length > 0 && kinds.length > 1)
      implementations[id] = { ...implementations[id]!, irreversible: true };
  }
  return {
    ...step,
    isInspected: true,
    isVolatile,
    pipe,
    operator: { ...operator, implementations, state: { ...operator.state, ...limits, timers } },
  };
}

export function withFindings(topology: Topology, findings: PipeFindings): Topology {
  const byStep = new Map(Object.entries(findings));
  const steps = topology.steps.map((step) =>
    step.kind === 'operator' && !step.isInspected ? withPipes(step, byStep.get(step.name) ?? {}) : step,
  );
  return validate({ ...topology, steps });
}
