import type { Dice } from '../world/dice.js';
import { NO_LOSS, type Outage } from '../world/network.js';
import type { World } from '../world/world.js';
import type { Design } from './design.js';
import { COORDINATOR, type Fleet } from './fleet.js';
import type { ExternalSystems } from './external.js';

export interface FaultContext {
  world: World;
  fleet: Fleet;
  external: ExternalSystems;
  design: Design;
  dice: Dice;
}

/** `victim` names the coordinator or a node. A fault that lasts is over after `ms`. */
type Fault = (context: FaultContext, victim: string, ms: number) => unknown;

function stopCleanly({ fleet, dice }: FaultContext): void {
  fleet.run.process.after(0, () => void fleet.stopRun(dice.pick([0, 500])));
}

function rescale({ fleet, dice }: FaultContext): void {
  const { coordinator, process } = fleet.run;
  process.after(0, () => {
    const { scaler } = coordinator;
    const units = new Set(coordinator.status().tasks.map(({ id }) => id.split('#')[0]!));
    for (const unit of scaler ? units : []) {
      const { min, max } = scaler!.rangeOf(unit);
      if (dice.chance(0.4)) scaler!.rescale(unit, dice.integer(min, max), 'the dice say so');
    }
  });
}

/** These stop at a final barrier, so they must not even repeat a result. */
export const PLANNED = {
  move: ({ fleet }) => fleet.run.placer?.shuffle(),
  rescale,
  'clean stop': stopCleanly,
  redeploy(context) {
    context.fleet.changeVersion();
    stopCleanly(context);
  },
} satisfies Record<string, Fault>;

export const FAULTS = {
  ...PLANNED,
  crash: ({ fleet }, victim) => fleet.processes.get(victim)?.kill(),
  'crash between two effects': ({ fleet, dice }, victim) =>
    fleet.processes.get(victim)?.killAfter(dice.integer(0, dice.pick([10, 100]))),
  'crash and redeploy'({ fleet }) {
    fleet.changeVersion();
    fleet.run.process.kill();
  },
  'power cut'({ fleet, external }, victim) {
    const machine = fleet.machines.get(victim)!;
    for (const [name, process] of fleet.processes) if (fleet.machines.get(name) === machine) process.kill();
    machine.disk.cutPower();
    external.onPowerCut(machine.disk);
  },
  'node stop': ({ fleet }, victim) =>
    fleet.processes.get(victim)?.after(0, () => void fleet.stopRemote(victim)),
  pause: ({ fleet }, victim, ms) => fleet.processes.get(victim)?.pause(ms),
  'rival coordinator'({ world, fleet, design }, _, ms) {
    // A lock keeps a second run off the logs of local nodes.
    if (design.layout !== 'remote nodes') return;
    const { process } = fleet.run;
    process.pause(2_000 + ms);
    // If the rival dies before fencing it, the first coordinator rightly goes on, so it is killed here.
    world.scheduler.after(8_000 + ms, () => process.kill());
    fleet.startRun();
  },
  partition: ({ world, dice }, victim, ms) =>
    world.network.cut(victim, dice.pick<Outage>(['silent', 'deaf', 'mute', 'dropped']), ms),
  'broker outage'({ world, fleet }, _, ms) {
    for (const name of fleet.machines.keys()) world.network.cut(name, 'dropped', ms);
  },
  'bad network'({ world: { network, scheduler }, dice }, _, ms) {
    network.weather = {
      loss: dice.between(0, 0.2),
      repeat: dice.between(0, 0.2),
      delay: dice.between(0, 0.2),
    };
    scheduler.after(2 * ms, () => (network.weather = NO_LOSS));
  },
  'full disk'({ world, fleet }, victim, ms) {
    const { disk } = fleet.machines.get(victim)!;
    disk.full = true;
    world.scheduler.after(ms, () => (disk.full = false));
  },
  'flaky store'({ world, fleet }, _, ms) {
    const { disk } = fleet.machines.get(COORDINATOR)!;
    disk.flakiness = 0.3;
    world.scheduler.after(ms, () => (disk.flakiness = 0));
  },
  'stalled sinks': ({ world, external }, _, ms) => (external.sinksDownUntil = world.scheduler.now + ms),
} satisfies Record<string, Fault>;

export type FaultName = keyof typeof FAULTS;

/** Each seed draws on only a few kinds of fault, which then meet each other often. Some strike in quick succession. */
export function scheduleFaults(
  context: FaultContext,
  kinds: FaultName[],
  untilMs: number,
  onFault: (kind: FaultName) => void,
) {
  const { world, fleet, dice } = context;
  const chosen = Array.from({ length: dice.integer(2, 6) }, () => dice.pick(kinds));
  const gap = (): number => dice.between(0, dice.pick([30, 300, 2_000, 2_000]));
  for (let at = dice.between(0, 3_000); at < untilMs; at += gap()) {
    const [kind, victim] = [dice.pick(chosen), dice.pick([...fleet.machines.keys()])];
    const ms = dice.between(50, dice.pick([500, 4_000]));
    world.scheduler.after(at, () => {
      world.trace('FAULT', `${kind} (${victim}, ${Math.round(ms)} ms)`);
      onFault(kind);
      (FAULTS[kind] as Fault)(context, victim, ms);
    });
  }
}
