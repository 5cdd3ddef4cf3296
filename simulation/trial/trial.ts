import { messageOf } from '../../src/platform/errors.js';
import { World } from '../world/world.js';
import { chooseDesign, type Design, type Version } from './design.js';
import { type FaultName, FAULTS, PLANNED, scheduleFaults } from './faults.js';
import { Fleet } from './fleet.js';
import { keepReplaying, lettersOf } from './letters.js';
import { Oracle } from './oracle.js';
import { LAST_READING_MS, ExternalSystems, READINGS } from './external.js';
import { pipeline } from './pipeline.js';

const FAULTS_MS = LAST_READING_MS - 1_000;
/** How long the cluster has to finish once the faults are over. */
const TIMEOUT_MS = 120_000;
/** A reading that is counted twice may come after the results are complete. */
const GRACE_MS = 1_500;
const PADDING = 'x'.repeat(3_000);

export interface TrialOutcome {
  design: Design;
  faults: FaultName[];
  repeats: number;
  virtualMs: number;
}

/** Runs a random topology on a random cluster through random faults. Throws if a guarantee is broken. */
export async function runTrial(seed: number, trace?: (line: string) => void): Promise<TrialOutcome> {
  const world: World = new World({
    seed,
    trace,
    // In every other trial, state is in tables on disk.
    stateLimits:
      seed % 2 === 1 ? { cacheBytes: 2_000, indexBytes: 2_048, memtableRows: 3, tableBytes: 200 } : undefined,
    load: (code, process) => pipeline(design, JSON.parse(code) as Version, external, process),
    onPublish: (message) => oracle.onRejection(message),
  });
  const { dice, scheduler } = world;
  const design = chooseDesign(dice);
  const oracle = new Oracle(design, READINGS);
  const rollsBack = seed % 7 === 0;
  const fleet = new Fleet(world, design, rollsBack);
  const padding = design.hasSmallLogs ? PADDING : '';
  const external = new ExternalSystems(dice.fork(), scheduler, oracle, padding, fleet);
  // A full buffer can hold up a final barrier until it is given up.
  const isPlannedOnly = design.poison === undefined && !design.hasSmallLogs && dice.chance(0.1);
  const faults: FaultName[] = [];
  const kinds = Object.keys(isPlannedOnly ? PLANNED : FAULTS) as FaultName[];
  scheduleFaults({ world, fleet, external, design, dice: dice.fork() }, kinds, FAULTS_MS, (kind) =>
    faults.push(kind),
  );
  world.trace('DESIGN', JSON.stringify(design));

  // An exception or an unhandled rejection would end a real process.
  const onError = (error: unknown): void =>
    oracle.fail(`uncaught: ${(error as Error).stack ?? messageOf(error)}`);
  const runFor = (ms: number, isDone = () => false) =>
    scheduler.run(ms, () => !!oracle.violation || isDone()).catch(onError);
  process.on('unhandledRejection', onError);
  fleet.start();
  keepReplaying(world, fleet, dice.fork());
  scheduler.after(dice.between(0, LAST_READING_MS), () => (external.isBugFixed = true));
  await runFor(LAST_READING_MS);
  for (const survivor of fleet.processes.values()) survivor.cancelKill();
  if (!(await runFor(TIMEOUT_MS, () => oracle.isSatisfied))) oracle.fail(oracle.describeMissing());
  await runFor(GRACE_MS);
  for (let waited = 0; !fleet.run.coordinator.status().ready && !oracle.violation; waited += 500) {
    if (waited > TIMEOUT_MS) oracle.fail('the run never became ready again');
    await runFor(500);
  }
  for (
    let waited = 0, fault;
    (fault = oracle.auditLetters(await lettersOf(fleet))) && !oracle.violation;
    waited += 500
  ) {
    if (waited > TIMEOUT_MS) oracle.fail(fault);
    await runFor(500);
  }
  if (isPlannedOnly && !rollsBack && oracle.repeats > 0)
    oracle.fail(`${oracle.repeats} results were repeated with no failure`);
  await new Promise(setImmediate);
  process.off('unhandledRejection', onError);

  if (!oracle.violation) return { design, faults, repeats: oracle.repeats, virtualMs: scheduler.now };
  throw new Error(
    `seed ${seed}, at ${Math.round(scheduler.now)} ms: ${oracle.violation}\n` +
      `To repeat it with a trace: npm run simulate -- ${seed}`,
  );
}
