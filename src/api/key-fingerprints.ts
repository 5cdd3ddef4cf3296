// Detects a changed `keyBy`. A function's text changes with each bundling and hides what it closes over, so the
// function is called with a proxy instead. Its fingerprint is the fields it reads, the methods it calls and the key it
// returns.
import type { Input, Topology } from './graph.js';

/** The proxy has every field, so a function that walks it might never end. */
const MAX_READS = 200;
/** The proxy's value in arithmetic. Each small divisor leaves a different remainder. */
const SOME_NUMBER = 720_719.891;

function fingerprintOf(keyOf: NonNullable<Input['keyOf']>): string {
  const paths = new Set<string>();
  let reads = 0;
  const show = (argument: unknown): string =>
    typeof argument === 'function' ? 'function' : String(argument);
  const probe = (path: string): unknown => {
    if (++reads > MAX_READS) throw new Error('it reads without end');
    paths.add(path);
    return new Proxy(() => {}, {
      get(_, field) {
        if (field === Symbol.toPrimitive) return (hint: string) => (hint === 'number' ? SOME_NUMBER : path);
        return typeof field === 'symbol' ? undefined : probe(`${path}.${field}`);
      },
      apply: (_, __, given: unknown[]) => probe(`${path}(${given.map(show).join()})`),
    });
  };
  const tryOnce = (): string => {
    try {
      return String(keyOf(probe('value')));
    } catch {
      return '';
    }
  };
  const key = tryOnce();
  // A key that differs from call to call says nothing about the function.
  return JSON.stringify([key === tryOnce() ? key : '', ...[...paths].sort()]);
}

/** For each stateful step, a fingerprint of the `keyBy` functions that give its tuples their keys. */
export function keyFingerprintsOf({ steps }: Topology): Map<string, string> {
  const fingerprints = new Map<string, string[]>();
  const stateful = new Map<string, string>();
  for (const step of steps) {
    const ofInputs = step.inputs
      .filter(({ broadcast }) => !broadcast)
      .flatMap(({ from, keyOf }) => (keyOf ? [fingerprintOf(keyOf)] : fingerprints.get(from)!));
    const own = [...new Set(ofInputs)].sort();
    fingerprints.set(step.name, own);
    if (step.kind === 'operator' && step.operator.state) stateful.set(step.name, own.join());
  }
  return stateful;
}
