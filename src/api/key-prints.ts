// A function's text changes with each bundling, and hides what it closes over. So a `keyBy` is known by what it does
// to a stand-in for a value: the fields that it reads, the methods that it calls, and the key that it makes.
import type { Input, Topology } from './graph.js';

/** A stand-in has every field, so a walk through it need never end. */
const MAX_READS = 200;
/** What a stand-in gives to arithmetic. Each small divisor leaves a remainder of its own. */
const SOME_NUMBER = 720_719.891;

function printOf(keyOf: NonNullable<Input['keyOf']>): string {
  const paths = new Set<string>();
  let reads = 0;
  const show = (argument: unknown): string =>
    typeof argument === 'function' ? 'function' : String(argument);
  const standIn = (path: string): unknown => {
    if (++reads > MAX_READS) throw new Error('it reads without end');
    paths.add(path);
    return new Proxy(() => {}, {
      get(_, field) {
        if (field === Symbol.toPrimitive) return (hint: string) => (hint === 'number' ? SOME_NUMBER : path);
        return typeof field === 'symbol' ? undefined : standIn(`${path}.${field}`);
      },
      apply: (_, __, given: unknown[]) => standIn(`${path}(${given.map(show).join()})`),
    });
  };
  const tryOnce = (): string => {
    try {
      return String(keyOf(standIn('value')));
    } catch {
      return '';
    }
  };
  const key = tryOnce();
  // A key that differs from call to call says nothing about the function.
  return JSON.stringify([key === tryOnce() ? key : '', ...[...paths].sort()]);
}

/** For each step that keeps state, a text that changes when the keys of its tuples seem to. */
export function keyPrintsOf({ steps }: Topology): Map<string, string> {
  const prints = new Map<string, string[]>();
  const stateful = new Map<string, string>();
  for (const step of steps) {
    const ofInputs = step.inputs
      .filter(({ broadcast }) => !broadcast)
      .flatMap(({ from, keyOf }) => (keyOf ? [printOf(keyOf)] : prints.get(from)!));
    const own = [...new Set(ofInputs)].sort();
    prints.set(step.name, own);
    if (step.kind === 'operator' && step.operator.state) stateful.set(step.name, own.join());
  }
  return stateful;
}
