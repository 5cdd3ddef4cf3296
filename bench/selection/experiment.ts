// The paper's experiment on one device: selection against fixed choices, at rising rates.
import { transferMs } from '../../src/model/link.js';
import type { Limits } from '../../src/selection/observation.js';
import type { Profiles } from '../../src/selection/profile.js';
import type { Estimate } from '../../src/tools/chart.js';
import { meanOf } from '../support/table.js';
import type { Device } from './device.js';
import { latenciesOf, summarise } from './latency.js';
import type { Phase, TrialResult } from './trial.js';
import type { Uplink } from './uplink.js';

export const THRESHOLD = 85;
/** A fixed choice that needs more than this many times the free CPU would only take long to show that. */
const HOPELESS = 2;
/** For every contender, frames count only after this long. */
const SETTLING_S = 2.5;

/** `ours` counts the time on the uplink, and `paper` the response time alone. */
export type Model = 'ours' | 'paper';

export interface Size {
  cores: number[];
  /** The shares of each core that another program takes. */
  rivals: number[];
  /** Multiples of the rate at which the fastest choice fills the free CPU. */
  loads: number[];
  framesAt(rate: number): number;
  repetitions: number;
  profileMs: number;
  /** Also runs the fixed choices that are slower on an idle device than another is under this load. */
  exhaustive: boolean;
}

export interface FixedChoice {
  name: string;
  pins: { compress: string; encrypt: string };
  cpuMs: number;
  idleMs: Record<Model, number>;
}

export interface Measured {
  latency: Record<Model, Required<Estimate>>;
  cpu: number;
  /** Among the frames that count, in all repetitions. */
  switches: number;
  inUse: string[];
}

export interface Cell {
  load: number;
  rate: number;
  frames: number;
  selection: Record<Model, Measured>;
  /** By name. Those that were not run are absent. */
  fixed: Map<string, Measured>;
}

export interface Scenario {
  cores: number;
  rival: number;
  choices: FixedChoice[];
  cells: Cell[];
}

export function fixedChoices(profiles: Profiles, uplink: Uplink): FixedChoice[] {
  return [...profiles.get('compress')!].flatMap(([compress, codec]) =>
    [...profiles.get('encrypt')!].map(([encrypt, cipher]) => {
      const share = codec.outputBytes / cipher.inputBytes;
      const paper = codec.serviceMs + cipher.serviceMs * share;
      return {
        name: `${compress} + ${encrypt}`,
        pins: { compress, encrypt },
        cpuMs: codec.cpuMs + cipher.cpuMs * share,
        idleMs: { paper, ours: paper + transferMs(codec.outputBytes, uplink.mbps) },
      };
    }),
  );
}

export const fastestOf = (choices: FixedChoice[], model: Model): FixedChoice =>
  choices.reduce((a, b) => (b.idleMs[model] < a.idleMs[model] ? b : a));

const limitsFor = (uplink: Uplink | undefined): Limits => ({
  cpuThreshold: THRESHOLD,
  ramThreshold: THRESHOLD,
  uplinkMbps: uplink?.mbps,
  uplinks: uplink?.ports.length,
});

const lasting = (seconds: number, rate: number): Phase => ({ rate, frames: Math.ceil(seconds * rate) });

export class Experiment {
  readonly choices: FixedChoice[];

  constructor(
    private readonly device: Device,
    private readonly uplink: Uplink,
    private readonly size: Size,
  ) {
    this.choices = fixedChoices(device.profiles, uplink);
  }

  scenario(rival: number): Promise<Scenario> {
    const { device, choices } = this;
    return device.beside(rival, async () => {
      const cells: Cell[] = [];
      for (const load of this.size.loads) cells.push(await this.cell(load, rival));
      return { cores: device.cores.length, rival, choices, cells };
    });
  }

  /** The load steps from the lowest to the highest and back. Each is held for a phase to settle, and one more. */
  steps(): Promise<TrialResult> {
    const [low, high] = [this.rateAt(this.size.loads[0]!, 0), this.rateAt(this.size.loads.at(-1)!, 0)];
    const phases = [low, high, low].flatMap((rate) => [lasting(3, rate), lasting(2, rate)]);
    return this.device.run({ phases, pins: {}, limits: limitsFor(this.uplink), ports: this.uplink.ports });
  }

  private rateAt(load: number, rival: number): number {
    const free = this.device.cores.length * (1 - rival);
    return Math.max(1, Math.round((1_000 * load * free) / fastestOf(this.choices, 'ours').cpuMs));
  }

  private async cell(load: number, rival: number): Promise<Cell> {
    const { choices, size, device } = this;
    const rate = this.rateAt(load, rival);
    console.error(`${device.cores.length} core(s), ${100 * rival}% taken, ${rate} frames/s`);
    const fixed = new Map<string, Measured>();
    const baselines = [fastestOf(choices, 'ours'), fastestOf(choices, 'paper')];
    for (const choice of new Set([
      ...baselines,
      ...choices.toSorted((a, b) => a.idleMs.ours - b.idleMs.ours),
    ])) {
      const isHopeless = (rate * choice.cpuMs) / 1_000 > HOPELESS * device.cores.length * (1 - rival);
      if (baselines.includes(choice) || (!isHopeless && (size.exhaustive || this.mightWin(choice, fixed)))) {
        fixed.set(choice.name, await this.measure(rate, choice.pins, this.uplink));
      }
    }
    const selection = {
      ours: await this.measure(rate, {}, this.uplink),
      paper: await this.measure(rate, {}, undefined),
    };
    return { load, rate, frames: size.framesAt(rate), selection, fixed };
  }

  /** A choice cannot win if its idle time is already beaten, or if its codec has run with a faster cipher. */
  private mightWin({ idleMs, pins }: FixedChoice, measured: Map<string, Measured>): boolean {
    return !this.choices.some((other) => {
      const { y } = measured.get(other.name)?.latency.ours ?? {};
      return y !== undefined && (y < idleMs.ours || other.pins.compress === pins.compress);
    });
  }

  private async measure(
    rate: number,
    pins: Record<string, string>,
    uplink: Uplink | undefined,
  ): Promise<Measured> {
    const phases = [lasting(SETTLING_S, rate), { rate, frames: this.size.framesAt(rate) }];
    const runs: TrialResult[] = [];
    while (runs.length < this.size.repetitions) {
      runs.push(
        await this.device.run({ phases, pins, limits: limitsFor(uplink), ports: uplink?.ports ?? [] }),
      );
    }
    const latencyOver = (end: 'sealedAt' | 'deliveredAt') =>
      summarise(runs.map(({ frames }) => latenciesOf(frames, end)));
    const late = runs.flatMap((run) => run.switches.filter(({ at }) => at >= run.phases[1]!.startedAt));
    return {
      latency: { ours: latencyOver('deliveredAt'), paper: latencyOver('sealedAt') },
      cpu: meanOf(runs.map((run) => run.phases[1]!.cpu)).y,
      switches: late.length,
      inUse: runs.at(-1)!.phases[1]!.inUse,
    };
  }
}
