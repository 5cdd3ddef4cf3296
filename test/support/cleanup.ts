// Whatever a helper of this kit starts or creates is released when the current scope ends, newest first.
// In a test the scope is the test (see vitest-setup.ts). A benchmark opens its own with `withCleanup`.
// Scopes nest, but two cannot be open side by side.

export type Cleanup = (hasFailed: boolean) => unknown;
type Scope = (cleanup: Cleanup) => void;

let current: Scope = () => {
  throw new Error('this helper must be called in a test, or inside withCleanup');
};

export const onCleanup = (cleanup: Cleanup): void => current(cleanup);

export function setOutermostScope(scope: Scope): void {
  current = scope;
}

/** Runs `setUp` in a new scope, and returns the function that ends the scope. `beforeAll` can return that function. */
export async function openScope(setUp: () => Promise<unknown>): Promise<() => Promise<void>> {
  const outer = current;
  const cleanups: Cleanup[] = [];
  async function end(hasFailed: boolean): Promise<void> {
    for (const cleanup of cleanups.toReversed()) await cleanup(hasFailed);
  }
  current = (cleanup) => cleanups.push(cleanup);
  try {
    await setUp();
  } catch (error) {
    await end(true);
    throw error;
  } finally {
    current = outer;
  }
  return () => end(false);
}

/** Runs `work` in a scope that ends when `work` does. */
export async function withCleanup<T>(work: () => Promise<T>): Promise<T> {
  let result!: T;
  const end = await openScope(async () => (result = await work()));
  await end();
  return result;
}
