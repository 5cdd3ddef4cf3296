// The public test harness, 'freshet/testing'.
export { standInContext as testContext } from '../api/stand-in-context.js';
export { testOperator, testTopology } from './harness.js';
export type { OperatorHarness, OperatorHarnessOptions, TopologyHarness } from './harness.js';
export type { LocalRunOptions as HarnessOptions, Rejected } from './local-run.js';
