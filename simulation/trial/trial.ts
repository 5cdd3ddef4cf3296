import { messageOf } from '../../src/platform/errors.js';
import { World } from '../world/world.js';
import { chooseDesign, type Design, type Version } from './design.js';
import { type FaultName, FAULTS, PLANNED, scheduleFaults } from './faults.js';
import { Fleet } from './fleet.js';
import { keepReplaying, lettersOf } from './letters.js';
import { Oracle } from './oracle.js';
import { LAST_READING_MS, Outside, READINGS } from './outside.js';
import { pipeline } from './pipeline.js';

const FAULTS_MS = LAST_READING_MS - 1_000;
/** How long the cluster has to finish once the faults are over. */
const PATIENCE_MS = 120_000;
/** A reading that is counted twice may come after the results are complete. */
const AFTERMATH_MS = 1_500;
const PADDING = 'x'.repeat(3_000);

export interface Outcome {
  design: Design;
  faults: FaultName[];
  repeats: number;
  virtualMs: number;
}

/** Runs a random topology on a random cluster through random faults. It throws if a promise is broken. */
export async function runTrial(seed: number, trace?: (line: string) => void): Promise<Outcome> {
  const world: World = new World({
    seed,
    trace,
    // In every other trial, state is in tables on disk.
    stateLimits: seed % 2 === 1 ? { cacheBytes: 2_000, changelogRows: 3, tableBytes: 200 } : undefined,
    load: (code, process) => pipeline(design, JSON.parse(code) as Version, outside, process),
    onPublish: (message) => oracle.onRejection(message),
  });
  const { dice, scheduler } = world;
  const design = chooseDesign(dice);
  const oracle = new Oracle(design, READINGS);
  const fleet = new Fleet(world, design);
  const padding = design.isTight ? PADDING : '';
  const outside = new Outside(dice.fork(), scheduler, oracle, padding, fleet);
  // A full buffer can hold up a final barrier until it is given up.
  const isGentle = design.poison === undefined && !design.isTight && dice.chance(0.1);
  const faults: FaultName[] = [];
  const kinds = Object.keys(isGentle ? PLANNED : FAULTS) as FaultName[];
  scheduleFaults({ world, fleet, outside, design, dice: dice.fork() }, kinds, FAULTS_MS, (kind) =>
    faults.push(kind),
  );
  world.trace('DESIGN', JSON.stringify(design));

  // Either would end a real process.
  const onError = (error: unknown): void =>
    oracle.fail(`uncaught: ${(error as Error).stack ?? messageOf(error)}`);
  const runFor = (ms: number, isDone = () => false) =>
    scheduler.run(ms, () => !!oracle.violation || isDone()).catch(onError);
  process.on('unhandledRejection', onError);
  fleet.start();
  keepReplaying(world, fleet, dice.fork());
  scheduler.after(dice.between(0, LAST_READING_MS), () => (outside.isMended = true));
  await runFor(LAST_READING_MS);
  for (const survivor of fleet.processes.values()) survivor.defuse();
  if (!(await runFor(PATIENCE_MS, () => oracle.isSatisfied))) oracle.fail(oracle.describeMissing());
  await runFor(AFTERMATH_MS);
  for (let waited = 0; !fleet.run.coordinator.status().ready && !oracle.violation; waited += 500) {
    if (waited > PATIENCE_MS) oracle.fail('the run never became ready again');
    await runFor(500);
  }
  for (
    let waited = 0, fault;
    (fault = oracle.auditLetters(await lettersOf(fleet))) && !oracle.violation;
    waited += 500
  ) {
    if (waited > PATIENCE_MS) oracle.fail(fault);
    await runFor(500);
  }
  if (isGentle && oracle.repeats > 0) oracle.fail(`${oracle.repeats} results were repeated with no failure`);
  await new Promise(setImmediate);
  process.off('unhandledRejection', onError);

  if (!oracle.violation) return { design, faults, repeats: oracle.repeats, virtualMs: scheduler.now };
  throw new Error(
    `seed ${seed}, at ${Math.round(scheduler.now)} ms: ${oracle.violation}\n` +
      `To repeat it with a trace: npm run simulate -- ${seed}`,
  );
}
