// The other side of Device: it profiles the topology, and then runs the trials that it is sent.
import { fileURLToPath } from 'node:url';
import { Findings, THOROUGH } from '../../src/worker/profiling/findings.js';
import { measure } from '../../src/worker/profiling/measure.js';
import { loggedBy, simulateSamples } from '../../src/worker/profiling/samples.js';
import { bundleFile, loadBundle } from '../../src/api/bundle.js';
import { mainSourceOf } from '../../src/api/graph.js';
import { runTrial, type TrialPlan } from './trial.js';

/** Three from each camera, after which the simulator repeats itself. */
const FRAMES = 18;

process.on('disconnect', () => process.exit());

const effort = { ...THOROUGH, samples: FRAMES, samplingMs: Infinity, trialMs: Number(process.argv[2]) };
const { bundle } = await bundleFile(fileURLToPath(new URL('topology.js', import.meta.url)));
const topology = await loadBundle(bundle);
const samples = await simulateSamples(topology.simulate!, effort);
const findings = new Findings();
await measure({ bundle, effort, samples }, findings);
if (findings.problems.length > 0) throw new Error(findings.problems.join('; '));

const inputs = loggedBy(mainSourceOf(topology)!, samples).map(({ value }) => value);
process.on('message', (plan: TrialPlan) => {
  void runTrial({ topology, findings, inputs }, plan).then((result) => process.send!(result));
});
process.send!(findings.steps);
