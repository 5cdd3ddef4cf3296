// Detects RxJS's original operators, which reach a pipe through a deep import or a test runner that does not redirect
// "rxjs". No public interface identifies them, but each is on the call stack while the step's input is subscribed to.
// This depends on the names of RxJS's internal files and functions. test/api/rxjs/originals.test.ts fails if they
// change.

const FRAME = /[\\/]rxjs[\\/].*internal[\\/](?:operators|observable)[\\/](\w+)\.[jt]s/g;

/** The files of operators that hold nothing. */
const HARMLESS = new Set(
  `OperatorSubscriber catchError defer dematerialize filter finalize ignoreElements innerFrom map materialize merge
  mergeInternals mergeMap share tap throwIfEmpty using`.split(/\s+/),
);

function callStack(): string {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = Infinity;
  const { stack = '' } = new Error();
  Error.stackTraceLimit = limit;
  return stack;
}

/** The name of an original operator that holds values and is subscribing right now, if there is one. */
export function findOriginal(): string | undefined {
  const stack = callStack();
  const file = [...stack.matchAll(FRAME)].find(([, name]) => !HARMLESS.has(name!))?.[1];
  if (file) return file.replace(/Internals$/, '');
  // `merge` is built on mergeMap too, but subscribes to the input as an inner observable.
  const calls = (name: string): number => stack.split(new RegExp(`\\b${name} \\(`)).length;
  return calls('mergeInternals') > calls('doInnerSub') ? 'mergeMap or concatMap' : undefined;
}
