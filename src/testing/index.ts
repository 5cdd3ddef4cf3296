// The public test harness, 'freshet/testing'.
export { testContext } from './context.js';
export { testOperator, testTopology } from './harness.js';
export type { OperatorHarness, OperatorHarnessOptions, TopologyHarness } from './harness.js';
export type { LocalRunOptions as HarnessOptions, Rejected } from './local-run.js';
